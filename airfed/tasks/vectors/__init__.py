"""Aggregating given numbers."""
