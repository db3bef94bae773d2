"""The steps that every likelihood fit shares: from a model to its scores, then to its estimate."""

from fastsandwich.engine.description import ancillary, describe, dropped_note
from fastsandwich.engine.fitting import (
    check,
    conclude,
    fail,
    given_scores,
    maximise,
    use_expected_bread,
)

__all__ = [
    "ancillary",
    "check",
    "conclude",
    "describe",
    "dropped_note",
    "fail",
    "given_scores",
    "maximise",
    "use_expected_bread",
]
