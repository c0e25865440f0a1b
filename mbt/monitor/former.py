"""Axes of format 1, which did not name them. Their levels tell which is which, and what each is now."""

import json
import math
from collections.abc import Sequence

import numpy as np

from mbt.monitor.records import Measured
from mbt.monitor.sources import COMB, NUMBERS, SOURCES
from mbt.monitor.tables import Tables

Profile = dict[str, float]  # the logarithm of each band's and shaft line's amplitude


def profile(one: Measured) -> Profile:
    amplitudes = np.frombuffer(one.packed[len(one.packed) - 8 * len(one.lines) :], "<f4")[::2].tolist()
    return {
        line.source: math.log(amplitude)
        for line, amplitude in zip(one.lines, amplitudes, strict=True)
        if amplitude > 0 and SOURCES[NUMBERS[line.source]].family != COMB
    }


def matched(new: Sequence[Profile], known: dict[str, Profile]) -> dict[int, str]:
    """For as many of the `new` as there are known axes, the name of the one that it is most like."""
    from scipy.optimize import linear_sum_assignment

    costs = np.zeros((len(new), len(known)))
    for row, own in enumerate(new):
        for column, theirs in enumerate(known.values()):
            costs[row, column] = sum((own[name] - theirs[name]) ** 2 for name in own.keys() & theirs.keys())
    names = list(known)
    return {row: names[column] for row, column in zip(*linear_sum_assignment(costs), strict=True)}


class FormerAxes:
    """Of one point. A named axis is stored under the name of the former one that it continues."""

    def __init__(self, tables: Tables, point: int) -> None:
        self._database, self._point = tables.database, point
        query = "SELECT name, profile, now_named FROM former_axes WHERE point = ?"
        rows = self._database.execute(query, (point,)).fetchall()
        self.unclaimed = {name: json.loads(levels) for name, levels, now_named in rows if now_named is None}
        self._stored = {now_named: name for name, _, now_named in rows if now_named is not None}

    def stored_name(self, name: str) -> str:
        return self._stored.get(name, name)

    def present_name(self, stored_name: str) -> str:
        return next((name for name, stored in self._stored.items() if stored == stored_name), stored_name)

    def claim(self, name: str, former: str) -> None:
        if (
            name not in self._stored
            and name not in self.unclaimed
            and self.unclaimed.pop(former, None) is not None
        ):
            self._stored[name] = former
            query = "UPDATE former_axes SET now_named = ? WHERE point = ? AND name = ?"
            self._database.execute(query, (name, self._point, former))

    def claim_by_levels(self, axes: dict[str, Measured]) -> None:
        """`axes` are those of one visit, by their names."""
        new = {name: one for name, one in axes.items() if name not in self._stored and one.lines}
        names = list(new)
        for row, former in matched([profile(one) for one in new.values()], self.unclaimed).items():
            self.claim(names[row], former)


def keep(tables: Tables, point: int, axes: dict[str, Profile]) -> None:
    rows = [(point, name, json.dumps(levels)) for name, levels in axes.items()]
    tables.database.executemany("INSERT OR IGNORE INTO former_axes VALUES (?, ?, ?, NULL)", rows)
