"""What neuroparc raises and warns. An error's text names the file, the cause and the fix."""

import warnings


class NeuroparcError(Exception):
    """A failure that the user can act on; the command line prints it without a traceback."""


class InputError(NeuroparcError, ValueError):
    """A file, table or option cannot be used as it is."""


class WriteError(NeuroparcError):
    """The system refused a write."""


class NoRoom(WriteError):
    """The disk takes no more, so every later write would fail too."""


class InputWarning(UserWarning):
    """An input was usable, but part of it was skipped or looks unusual."""


class ConvergenceWarning(UserWarning):
    """A fit ran out of iterations."""


def warn(text: str) -> None:
    """Give an `InputWarning`."""
    warnings.warn(text, InputWarning, stacklevel=2)
