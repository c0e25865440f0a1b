"""Many diagnoses, worst first, as one HTML page."""

from mbt.report.page import write_report

__all__ = ["write_report"]
