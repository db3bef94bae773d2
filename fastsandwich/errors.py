"""The exceptions and warnings that the package raises."""

import importlib
import os
import sys
import warnings
from collections.abc import Iterable
from types import FrameType
from typing import Any


class InputError(ValueError):
    """The data or an option cannot be used; the message names the cause."""


class SeparationError(InputError):
    """The regressors predict every response perfectly, so no estimate exists."""


class NeedsMemoryError(InputError):
    """What was asked for works on a table in memory, but not on data read a batch at a time."""


class ConvergenceError(RuntimeError):
    """A fit did not reach a maximum. An unconverged fit is never returned."""


class FastSandwichWarning(UserWarning):
    """Base of every warning from this package."""


class EstimabilityWarning(FastSandwichWarning):
    """An estimate or its error does not exist, and is reported as NaN."""


class DroppedRowsWarning(FastSandwichWarning):
    """Rows with missing values were left out."""


class ApproximationWarning(FastSandwichWarning):
    """An approximate likelihood is too rough for valid inference."""


def warn(message: str, category: type[FastSandwichWarning] = FastSandwichWarning) -> None:
    """Warn at the user's line, however deep in the package the cause was found."""
    package = os.path.dirname(__file__) + os.sep
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def optional(module: str, extra: str) -> Any:
    """Import an optional dependency, naming the extra that installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"this needs {module}: install fastsandwich with the extra [{extra}] or [all]"
        ) from error


def listing(names: Iterable[str], most: int = 20) -> str:
    """Names for a message."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
