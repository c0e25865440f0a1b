"""A batch's items under the names that the caller gave, with each sensor's axes brought together."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from mbt.core.errors import InputError
from mbt.core.options import checked
from mbt.core.recording import Recording
from mbt.io import sensors
from mbt.io.batch import Axes, Item, Lot, stacked
from mbt.io.entry import Unreadable

Result = TypeVar("Result")
Names = dict[str, list[Any]]  # the asset, point and time: one value for all, or one for each recording


def names(**given: Any) -> Names:
    listed = {}
    for name, values in given.items():
        if values is not None:
            several = values if np.iterable(values) and not isinstance(values, str) else [values]
            listed[name] = [checked({name: value}).get(name) for value in several]
    return listed


class Gathering:
    """An axis waits for the end of its lot, so its answer comes late. `in_order` puts that right."""

    def __init__(self, lots: Iterable[Lot], names: Names) -> None:
        self.lots, self.names = lots, names
        self.count, self.order = 0, list[int]()  # the place in the batch of each recording handed out

    def __iter__(self) -> Iterator[Item | Axes | Unreadable]:
        return stacked(piece for lot in self.lots for piece in self._gathered(lot))

    def in_order(self, results: list[Result]) -> list[Result]:
        if self.order == list(range(self.count)):
            return results
        return [results[index] for index in np.argsort(self.order).tolist()]

    def _gathered(self, lot: Lot) -> Iterator[Item | Axes | Unreadable]:
        held: list[tuple[int, Item, Recording]] = []
        for item in self._named(lot) if self.names else lot:
            origin, rows = (item.origins[0], len(item.origins)) if isinstance(item, Item) else (None, 1)
            if isinstance(item, Item) and origin and sensors.may_be_axis(origin):
                held.append((self.count, item, origin))
                self.count += rows
            else:
                self.order += range(self.count, self.count + rows)
                self.count += rows
                yield item
        for group in sensors.groups([origin for _, _, origin in held]) if held else ():
            self.order += (held[index][0] for index in group)
            yield Axes([held[index][1] for index in group]) if len(group) > 1 else held[group[0]][1]

    def _named(self, lot: Lot) -> Iterator[Item | Unreadable]:
        """One for each recording."""
        for item in lot:
            if isinstance(item, Unreadable):
                yield replace(item, **self._next_names())
                continue
            block = item.block
            for row, origin in enumerate(item.origins):
                origin = origin or Recording(block.samples[row], block.fs, bearing=block.bearing)
                alone = replace(block, samples=block.samples[row : row + 1])
                yield Item(alone, [origin.named(self._next_names())], item.entry)

    def _next_names(self) -> dict[str, Any]:
        own = {name: values[self.count % len(values)] for name, values in self.names.items() if values}
        return {name: value for name, value in own.items() if value is not None}

    def check_count(self) -> None:
        """Only at the end is it known how many recordings the files held."""
        for name, values in self.names.items():
            if len(values) not in (1, self.count):
                raise InputError(f"{name} has {len(values)} values, but there are {self.count} recordings.")
