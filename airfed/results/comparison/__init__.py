"""Tables that compare runs: their means, their paired differences, and what it costs them to reach a level."""

from airfed.results.comparison.comparing import compare

__all__ = ["compare"]
