"""The command line: `fastsandwich fit FILE FORMULA`."""

import argparse
import json
import math
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

import fastsandwich as fs
from fastsandwich.arguments import choose, confidence
from fastsandwich.config import thread_count
from fastsandwich.covariance import NAMED, Estimator
from fastsandwich.errors import InputError, NeedsMemoryError
from fastsandwich.families import FAMILIES
from fastsandwich.streams.files import load

CLUSTERED = ("CR0", "CR1", "CR2", "CR3")
TIMED = ("HAC", "DriscollKraay")
PER_ROW = {
    "weights": "sampling or precision weights",
    "freq_weights": "whole numbers of copies of each row",
    "trials": "for the binomial family; the response then counts successes",
    "offset": "added to the linear predictor",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="fastsandwich", description=fs.__doc__)
    parser.add_argument("--version", action="version", version=f"fastsandwich {fs.__version__}")
    command = parser.add_subparsers(dest="command", required=True).add_parser(
        "fit",
        help="fit a regression to a file",
        description="Fit a regression, and print robust and model-based errors side by side.",
        epilog="A formula is Python code: run only those that you trust.",
    )
    add = command.add_argument
    add("file", metavar="FILE", help="a CSV or Parquet file, a folder of them, or a quoted glob")
    add("formula", metavar="FORMULA", help="such as 'visits ~ age + log(income) + region'")
    add(
        "--family", default="gaussian", help=f"{', '.join(FAMILIES)} or tweedie (default: gaussian)"
    )
    add("--link", help="such as probit (default: the family's usual one)")
    add("--power", type=float, help="the power of the tweedie family")
    kinds = ", ".join([*NAMED, *CLUSTERED, *TIMED])
    add("--vcov", help=f"{kinds} (default: HC1, or CR1 with --cluster)")
    add("--cluster", action="append", default=[], metavar="COLUMN", help="repeat it for multiway")
    add("--time", metavar="COLUMN", help="for HAC and DriscollKraay")
    add("--lags", type=int, help="for HAC and DriscollKraay (default: automatic)")
    add("--by", metavar="COLUMN", help="make one fit for each of its values")
    for name, meaning in PER_ROW.items():
        add(f"--{name.replace('_', '-')}", metavar="COLUMN", help=meaning)
    add("--missing", choices=("drop", "raise"), help="default: drop incomplete rows, and warn")
    add("--level", type=float, default=0.95, help="of the confidence intervals (default: 0.95)")
    add("--threads", type=int, help="default: every core")
    add("--json", action="store_true", help="print JSON, with null for NaN and infinity")
    return parser


def _family(options: argparse.Namespace) -> Any:
    family = choose("--family", options.family, [*FAMILIES, "tweedie"])
    if (family == "tweedie") != (options.power is not None):
        raise InputError("--family tweedie and --power go together")
    return fs.Tweedie(options.power) if family == "tweedie" else family


def _vcov(options: argparse.Namespace) -> str | Estimator:
    default = "CR1" if options.cluster else "HC1"
    kind = choose("--vcov", options.vcov or default, [*NAMED, *CLUSTERED, *TIMED])
    if (kind in CLUSTERED) != bool(options.cluster):
        raise InputError(f"--cluster goes with --vcov {', '.join(CLUSTERED)}, and they with it")
    if kind not in TIMED and (options.time is not None or options.lags is not None):
        raise InputError(f"--time and --lags are for --vcov {' and '.join(TIMED)}")
    if kind == "HAC":
        return fs.HAC(lags=options.lags, time=options.time)
    if kind == "DriscollKraay":
        if options.time is None:
            raise InputError("--vcov DriscollKraay needs --time")
        return fs.DriscollKraay(options.time, options.lags)
    return fs.Cluster(*options.cluster, kind=kind) if options.cluster else kind


def _fit(options: argparse.Namespace) -> Any:
    """The file is streamed unless the model needs it in memory."""
    confidence(options.level, "--level")
    vectors = {name: getattr(options, name) for name in PER_ROW}
    arguments = {name: getattr(options, name) for name in ("link", "missing", "threads")}
    arguments |= {"family": _family(options), "vcov": _vcov(options), **vectors}
    progress = sys.stderr.isatty()
    if options.by is None:
        try:
            return fs.fit(options.formula, options.file, progress=progress, **arguments)
        except NeedsMemoryError:
            pass
    others = [*vectors.values(), *options.cluster, options.time, options.by]
    named = [name for name in others if name is not None]
    table = load(options.file, options.formula, named, thread_count(options.threads), progress)
    if options.by is None:
        return fs.fit(options.formula, table, **arguments)
    return fs.fit_many(options.formula, table, by=options.by, **arguments)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _printable(text: str) -> str:
    """A file's text must not steer the terminal, whose encoding may lack some of it."""
    text = "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _report(kind: str, message: object) -> None:
    print(_printable(f"fastsandwich: {kind}: {message}".replace("\n", " ")), file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0, or 2 for bad input, 1 for a fit that failed, and 130 when interrupted."""
    try:
        options = _parser().parse_args(argv)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", fs.FastSandwichWarning)
            result = _fit(options)
    except (InputError, ImportError, OSError, MemoryError, fs.ConvergenceError) as error:
        _report("error", str(error) or type(error).__name__)
        return 1 if isinstance(error, fs.ConvergenceError | MemoryError) else 2
    except KeyboardInterrupt:
        return 130
    for warning in caught:
        _report("warning", warning.message)
    if options.json:
        print(json.dumps(_finite(result.to_dict(options.level)), default=str))
    else:
        print(_printable(result.summary(options.level) if options.by is None else result.summary()))
    return 0
