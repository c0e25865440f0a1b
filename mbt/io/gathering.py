"""A batch's items under the names that the caller gave, with each sensor's axes brought together."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from mbt.core.errors import InputError
from mbt.core.options import checked
from mbt.core.recording import Recording
from mbt.io import sensors
from mbt.io.batch import Axes, Item, Lot, Names, stacked
from mbt.io.entry import Unreadable

Result = TypeVar("Result")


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
        self.lots, self.names, self.count = lots, names, 0
        self.order: list[int] = []  # the place in the batch of each recording handed out

    def __iter__(self) -> Iterator[Item | Axes | Unreadable]:
        return stacked(chain.from_iterable(map(self._gathered, self.lots)))

    def in_order(self, results: list[Result]) -> list[Result]:
        return [result for _, result in sorted(zip(self.order, results, strict=True))]

    def _gathered(self, lot: Lot) -> Iterator[Item | Axes | Unreadable]:
        held: list[Item] = []
        places: list[int] = []  # of their rows
        for item in map(self._named, lot) if self.names else lot:
            origins = item.origins if isinstance(item, Item) else [None]
            own = range(self.count, self.count + len(origins))
            self.count = own.stop
            if isinstance(item, Item) and any(map(sensors.may_be_axis, filter(None, origins))):
                held.append(item)
                places += own
            else:
                self.order += own
                yield item
        if held:
            groups = sensors.groups([origin for item in held for origin in item.origins if origin])
            self.order += [places[index] for group in groups for index in group]
            yield from held if len(groups) == len(places) else _by_sensor(held, groups)

    def _named(self, item: Item | Unreadable) -> Item | Unreadable:
        if isinstance(item, Unreadable):
            return replace(item, **self._names_at(self.count))
        # The origins of an array's rows carry only their names, and no samples.
        first = next(filter(None, item.origins), None) or Recording([], bearing=item.block.bearing)
        places = range(self.count, self.count + len(item.origins))
        return item._replace(origins=[first.named(self._names_at(place)) for place in places])

    def _names_at(self, place: int) -> dict[str, Any]:
        own = {name: values[place % len(values)] for name, values in self.names.items() if values}
        return {name: value for name, value in own.items() if value is not None}

    def check_count(self) -> None:
        """Only at the end is it known how many recordings the files held."""
        for name, values in self.names.items():
            if len(values) not in (1, self.count):
                raise InputError(f"{name} has {len(values)} values, but there are {self.count} recordings.")


def _by_sensor(items: list[Item], groups: list[list[int]]) -> list[Item | Axes]:
    rows = [
        Item(replace(block, samples=block.samples[row : row + 1]), [origin], entry)
        for block, origins, entry in items
        for row, origin in enumerate(origins)
    ]
    return [Axes([rows[index] for index in group]) if len(group) > 1 else rows[group[0]] for group in groups]
