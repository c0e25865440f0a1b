"""The rolling elements that fit between a bore and an outside diameter.

Makers fit elements of much the same share of the section, and as many as the cage and the assembly allow.
The two bounds leave a few counts of elements, each with a narrow range of sizes.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

Range = tuple[float, float]

_COUNTS = range(5, 100)  # of the elements in one row
# The bridge of a one-piece cage between two balls: mm, plus a share of the ball. It cannot be machined or
# moulded as thin as one likes, so small balls stand further apart for their size than large ones.
_THINNEST_BRIDGE = 0.35, 0.08
_THICKEST_BRIDGE = 2.0, 0.25


class Design(NamedTuple):
    """The insides that are plausible with one count of rolling elements."""

    elements: int  # in one row
    size: Range  # element diameter over pitch diameter
    angle: Range  # contact angle, in degrees


class Proportions(NamedTuple):
    section: Range  # element diameter over D - d, at a pitch diameter of (D + d) / 2
    fill: Range | None  # the share of the pitch circle that they cover; None where only the cage limits it

    def sizes(self, count: int, bore: float, outside: float) -> Range | None:
        """Element over pitch diameter, if `count` of them are plausible."""
        pitch = (outside + bore) / 2
        least, most = (share * (outside - bore) / pitch for share in self.section)
        if self.fill:
            loosest, tightest = (math.pi * share / count for share in self.fill)
        else:
            loosest, tightest = (
                (math.sin(math.pi / count) - millimetres / pitch) / (1 + share)
                for millimetres, share in (_THICKEST_BRIDGE, _THINNEST_BRIDGE)
            )
        low, high = max(least, loosest), min(most, tightest)
        return (low, high) if low <= high else None


# A deep groove bearing is filled with its rings off centre, which leaves room for about 0.6 of a circle.
# Makers agree most closely on the sizes that motors use.
MOTOR_62 = Proportions((0.275, 0.305), (0.555, 0.61))  # 6203 to 6207
MOTOR_63 = Proportions((0.305, 0.328), (0.57, 0.62))  # 6309 to 6320
DEEP_GROOVE = Proportions((0.275, 0.325), (0.545, 0.635))
LIGHT_DEEP_GROOVE = Proportions((0.235, 0.32), (0.51, 0.61))  # the least and the largest, and thin sections
NARROW_DEEP_GROOVE = Proportions((0.22, 0.27), (0.52, 0.60))
MINIATURE = Proportions((0.21, 0.31), (0.47, 0.63))  # bores under 10 mm
# An angular contact bearing has one low shoulder, so it takes as many balls as its cage holds. At 40 degrees
# it is built for load, with the largest and the most. For spindles it has the balls of a deep groove bearing.
HEAVY_ANGULAR = Proportions((0.28, 0.335), (0.76, 0.91))
SPINDLE = Proportions((0.26, 0.325), None)
THIN_ANGULAR = Proportions((0.24, 0.32), None)  # diameter series 8, whose rings would be too frail with more
HIGH_SPEED_ANGULAR = Proportions((0.15, 0.27), None)  # Small balls press less on the outer race at speed.
DOUBLE_ROW = Proportions((0.26, 0.32), (0.55, 0.83))  # with or without a filling slot
SELF_ALIGNING = Proportions((0.21, 0.28), (0.68, 0.84))
CYLINDRICAL = Proportions((0.225, 0.26), (0.68, 0.81))
REINFORCED_CYLINDRICAL = Proportions((0.255, 0.285), (0.76, 0.89))  # suffix E
SPHERICAL = Proportions((0.235, 0.265), (0.78, 0.89))
LIGHT_SPHERICAL = Proportions((0.21, 0.255), (0.76, 0.89))
TAPERED = Proportions((0.21, 0.26), (0.81, 0.92))


def designs(bore: float, outside: float, choices: Sequence[Proportions], angle: Range) -> tuple[Design, ...]:
    """By count of elements, all that any of `choices` allows. Diameters are in mm."""
    plausible = []
    for count in _COUNTS:
        if ranges := [sizes for each in choices if (sizes := each.sizes(count, bore, outside))]:
            size = min(low for low, _ in ranges), max(high for _, high in ranges)
            plausible.append(Design(count, size, angle))
    return tuple(plausible)
