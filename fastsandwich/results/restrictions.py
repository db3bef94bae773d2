"""Linear restrictions, given as names, equations or a matrix, as R params = r."""

import ast
import re
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import pairwise
from typing import Any

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.data.arrays import as_numbers
from fastsandwich.errors import InputError, listing

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


def _unknown(word: str, names: Sequence[str]) -> InputError:
    close = get_close_matches(word, names, 1)
    hint = f"did you mean {close[0]!r}?" if close else f"the names are {listing(names)}"
    return InputError(f"no coefficient is named {word!r}; {hint}")


def _as_python(text: str, names: Sequence[str]) -> str:
    """The text with each name, which may hold any characters, as b followed by its position."""
    # A name that is a number, as in a frame with the columns 0 and 1, needs backticks.
    words = [name for name in names if name in text and name and not re.fullmatch(_NUMBER, name)]
    known = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    token = rf"`([^`]*)`|({known})(?![\w.])|({_NUMBER})|(==?)|([-+*/(),])|([^\s\-+*/(),=]+)"
    parts = []
    for quoted, name, number, equals, operator, other in re.findall(token, text):
        if number or equals or operator:
            parts.append(repr(float(number)) if number else operator or "==")
        elif other or (quoted or name) not in names:
            raise _unknown(other or quoted, names)
        else:
            parts.append(f"b{names.index(quoted or name)}")
    return " ".join(parts)


def _linear(node: ast.expr, k: int) -> Floats:
    """An expression's k coefficients, then its constant."""
    form = np.zeros(k + 1)
    match node:
        case ast.Constant(value=float(value)):
            form[k] = value
            return form
        case ast.Name(id=name) if name != "inf":
            form[int(name[1:])] = 1
            return form
        case ast.UnaryOp(op=op, operand=operand):
            return -_linear(operand, k) if isinstance(op, ast.USub) else _linear(operand, k)
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
                form += (1 if isinstance(node.op, ast.Add) else -1) * _linear(node.right, k)
                node = node.left
            return form + _linear(node, k)
        case ast.BinOp(left=left, op=op, right=right):
            a, b = _linear(left, k), _linear(right, k)
            if isinstance(op, ast.Mult) and not (a[:k].any() and b[:k].any()):
                return a * float(b[k]) if a[:k].any() else b * float(a[k])
            if isinstance(op, ast.Div) and not b[:k].any() and b[k]:
                return a / float(b[k])
    raise SyntaxError


def _equations(text: str, names: Sequence[str]) -> list[Floats]:
    """Rows of coefficients and a constant, each of which is said to be zero."""
    k = len(names)
    if text in names:
        return [np.eye(1, k + 1, names.index(text))[0]]
    # A formula's categorical term stands for all its columns.
    if term := [j for j, name in enumerate(names) if re.sub(r"\[.*?\](?=:|$)", "", name) == text]:
        return [np.eye(1, k + 1, j)[0] for j in term]
    rows = []
    try:
        tree = ast.parse(_as_python(text, names), mode="eval").body
        for node in tree.elts if isinstance(tree, ast.Tuple) and tree.elts else [tree]:
            if isinstance(node, ast.Compare):
                sides = [_linear(side, k) for side in (node.left, *node.comparators)]
                rows += [left - right for left, right in pairwise(sides)]
            else:
                rows.append(_linear(node, k))
    except (SyntaxError, RecursionError):
        raise InputError(
            f"cannot read {text!r} as linear restrictions, such as 'x0 = 2*x1, x2 = 0'; "
            "for a nonlinear function, use delta"
        ) from None
    return rows


def restrictions(hypothesis: Any, value: Any, names: Sequence[str]) -> tuple[Floats, Floats]:
    """R, of full row rank, and r. `value` is added to the right side."""
    k = len(names)
    items = (
        list(hypothesis) if np.iterable(hypothesis) and not hasattr(hypothesis, "columns") else []
    )
    if isinstance(hypothesis, str) or (items and all(isinstance(item, str) for item in items)):
        texts = [hypothesis] if isinstance(hypothesis, str) else items
        rows = np.array([row for text in texts for row in _equations(text, names)])
        matrix, right = rows[:, :k], -rows[:, k]
    else:
        matrix = np.atleast_2d(as_numbers("the hypothesis", hypothesis)).astype(float)
        if matrix.ndim != 2 or matrix.shape[1] != k or not len(matrix):
            raise InputError(
                f"the hypothesis must be names, equations, or a matrix with a column for each of "
                f"the {k} coefficients; got shape {np.shape(hypothesis)}"
            )
        right = np.zeros(len(matrix))
    values = as_numbers("value", value)
    if values.shape not in ((), right.shape):
        raise InputError(f"value must be a number, or one for each of {len(right)} restrictions")
    right = right + values
    if not (np.isfinite(matrix).all() and np.isfinite(right).all()):
        raise InputError("the hypothesis and its value must be finite")
    if not matrix.any(axis=1).all():
        raise InputError("a restriction involves no coefficient")
    if len(matrix) > 1:
        scaled = matrix / np.abs(matrix).max(axis=1, keepdims=True)
        scaled /= np.abs(scaled).max(axis=0, initial=1e-300)
        if (rank := np.linalg.matrix_rank(scaled)) < len(matrix):
            raise InputError(
                f"the {len(matrix)} restrictions have rank {rank}: some repeat or contradict others"
            )
    return matrix, right
