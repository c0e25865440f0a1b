"""Machines over time: what has grown against its baseline, since when, and how urgent it is.

The store (`store`, `tables`, `filing`, `log`) keeps measurements and what people did. Growth (`baselines`,
`growth`) compares each line with its baseline. Alarm (`steps`, `alarms`) turns that into an urgency.
"""

from mbt.monitor.reviewing import Point, review
from mbt.monitor.trends import Trend

__all__ = ["Point", "Trend", "review"]
