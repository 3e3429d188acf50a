"""How the library reports trouble. Commands print both kinds as one line, with no traceback."""

import warnings


class UldaError(Exception):
    """Something the user can put right. The message names the cause."""


class UnsavedError(UldaError):
    """Answers cannot be written just now. The same change may work later."""


class UldaWarning(UserWarning):
    """Something the user should know, though the work goes on."""


def warn(message: str) -> None:
    warnings.warn(message, UldaWarning, stacklevel=3)
