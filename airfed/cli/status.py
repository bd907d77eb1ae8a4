"""How a command ends, besides 0 for done and 130 for interrupted."""

EXIT_FAILED = 1
"""The run or an expectation failed."""
EXIT_BAD_INPUT = 2
