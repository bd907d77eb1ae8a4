"""The two ways in which a command fails."""


class InputError(ValueError):
    """A key, value or file cannot be used. The message names the cause and the remedy."""


class RunError(RuntimeError):
    """A run started and could not finish."""
