"""Reports of one run, of several side by side, and of a sweep."""

from airfed.results.report.reporting import report

__all__ = ["report"]
