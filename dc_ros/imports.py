"""Telling a broken installation from bad input."""

from traceback import walk_tb


def raised_by_import(error: BaseException) -> bool:
    """A library that does not load raises anything, such as ValueError, and only the traceback names the library."""
    return any(frame.f_code.co_name == "<module>" for frame, _ in walk_tb(error.__traceback__))
