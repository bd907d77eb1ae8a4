"""Scenarios, launching, rounds, results, checks, sweeps and reports."""
