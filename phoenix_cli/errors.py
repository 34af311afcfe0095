"""Failures that the user can act on. Each message says what was found, where, and the fix."""


class PhoenixError(Exception):
    """An expected failure, reported without a traceback."""


class InputError(PhoenixError):
    """Bad usage or bad input: running the same command again will not help."""
