"""Text where numbers should be: how to recognise it, and which value to name."""

import re
from collections.abc import Sequence
from itertools import filterfalse
from typing import Any

from fastsandwich._types import Array
from fastsandwich.errors import InputError

_INTEGER = re.compile(r"[-+]?\d+")
_DECIMAL = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_EITHER_MARK = re.compile(_DECIMAL.pattern.replace(r"\.", "[.,]"))
# A number as people write one: with separators, a currency, a percent sign or a typeset minus.
_NUMERAL = re.compile(r"[-+−–(<>$€£¥\s]*[.,]?\d[\d.,'’\s]*([eE][-+]?\d+)?[-%$€£)\s]*")


class TextError(InputError):
    """A column that should be numbers holds `text`."""

    column: str
    text: str
    advice: str

    @classmethod
    def of(cls, column: str, text: str, advice: str = "") -> "TextError":
        error = cls(f"column {column!r} must be numeric, but holds the text {text!r}{advice}")
        error.column, error.text, error.advice = column, text, advice
        return error

    def about(self, text: str) -> "TextError":
        return self.of(self.column, text, self.advice)


def is_decimal(text: str) -> bool:
    return bool(_DECIMAL.fullmatch(text))


def worst_text(levels: Sequence[Any] | Array) -> str:
    """The value that shows best why text is not a column of numbers."""
    for pattern in (_NUMERAL, _EITHER_MARK, _DECIMAL, _INTEGER):
        if (word := next(filterfalse(pattern.fullmatch, map(str, levels)), None)) is not None:
            return word
    return str(levels[-1])


def refuse_spoilt_numbers(name: str, levels: Sequence[Any] | Array, codes: bool = True) -> None:
    """Text that is mostly numbers is a damaged numeric column, unless it may be integer `codes`."""
    words = [str(level) for level in levels[:2000]]
    numerals = sum(bool(_NUMERAL.fullmatch(word)) for word in words)
    if words and 2 * numerals >= len(words) and not (codes and all(map(_INTEGER.fullmatch, words))):
        raise TextError.of(
            name,
            worst_text(levels),
            "; write numbers as plain digits, with a decimal point and no thousands separators, "
            "or use C() for categories",
        )
