"""The summary of a result, as text and as HTML."""

import html
import math
import textwrap

import numpy as np

from fastsandwich._types import Floats
from fastsandwich.results.covariance import Covariance
from fastsandwich.results.estimate import Estimate


def _number(value: float, se: float) -> str:
    """To the third significant digit of the standard error, so that columns read alike."""
    if not math.isfinite(value):
        return "NaN" if math.isnan(value) else f"{value}"
    scale = se if 0 < se < math.inf else abs(value) / 10 or 1
    decimals = max(0, 2 - math.floor(math.log10(scale)))
    if decimals > 8 or abs(value) >= 1e10:
        return f"{value:.4g}"
    return f"{value:.{decimals}f}"


def _pvalue(value: float) -> str:
    return "" if math.isnan(value) else "<0.0001" if value < 1e-4 else f"{value:.4f}"


def _plain(value: float, decimals: int) -> str:
    return (
        "" if math.isnan(value) else f"{value:.{decimals}f}" if abs(value) < 1e6 else f"{value:.3g}"
    )


def heading(estimate: Estimate, covariance: Covariance) -> list[str]:
    """The model, its size, and the convention of its errors."""
    meat, df = covariance.meat, covariance.df
    size = f"{estimate.nobs:,.0f} observation{'s' * (estimate.nobs != 1)}"
    if not math.isnan(estimate.loglik):
        size += f", log-likelihood {estimate.loglik:,.3f}"
    if estimate.dispersion != 1 and not math.isnan(estimate.dispersion):
        size += f", dispersion {estimate.dispersion:.5g}"
    for name, se in zip(
        estimate.gradients, estimate.errors(covariance.working).values(), strict=True
    ):
        size += f", {name} {_number(estimate.extras[name], se)} (se {_number(se, se)})"
    errors = ["model-based" if meat.name == "model" else meat.name]
    for name, value in meat.details.items():
        if isinstance(value, tuple):
            errors.append(f"{' x '.join(f'{count:,}' for count in value)} {name}")
        else:
            errors.append(f"{name} {value:.6g}" if isinstance(value, float) else f"{name} {value}")
    if meat.formula:
        errors.append(f"factor {meat.formula} = {meat.factor:.6g}".replace("given = ", ""))
    if np.isinf(df).all():
        errors.append("normal tests")
    elif (df == df[0]).all():
        errors.append(f"t tests on {df[0]:,.10g} df")
    return [estimate.title, size, "Errors: " + ", ".join(errors)]


def cells(
    estimate: Estimate, covariance: Covariance, columns: dict[str, Floats], level: float
) -> list[list[str]]:
    """The table as text, its header first."""
    df, robust = covariance.df, covariance.meat.name != "model"
    scales = np.where(np.isnan(columns["se"]), columns["model_se"], columns["se"])

    def numbers(name: str) -> list[str]:
        return [_number(value, se) for value, se in zip(columns[name], scales, strict=True)]

    table = {"": estimate.names, "estimate": numbers("estimate")}
    table["robust se" if robust else "se"] = numbers("se")
    if robust and not math.isnan(estimate.dispersion):
        with np.errstate(all="ignore"):
            ratios = columns["se"] / columns["model_se"]
        table["model se"] = numbers("model_se")
        table["ratio"] = [_plain(ratio, 2) for ratio in ratios]
    table["z" if np.isinf(df).all() else "t"] = [_plain(t, 2) for t in columns["statistic"]]
    if not (df == df[0]).all():
        table["df"] = [_plain(value, 1) for value in df]
    table["p"] = [_pvalue(p) for p in columns["pvalue"]]
    table[f"{50 * (1 - level):g}%"] = numbers("lower")
    table[f"{50 * (1 + level):g}%"] = numbers("upper")
    return [list(table), *map(list, zip(*table.values(), strict=True))]


def as_text(
    estimate: Estimate, covariance: Covariance, columns: dict[str, Floats], level: float
) -> str:
    rows = cells(estimate, covariance, columns, level)
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [
        "  ".join([name.ljust(first), *map(str.rjust, values, widths)]) for name, *values in rows
    ]
    rule = "-" * len(lines[0])
    notes = [
        textwrap.fill(note, max(len(rule), 80)) for note in (*estimate.notes, *covariance.notes)
    ]
    return "\n".join([*heading(estimate, covariance), "", lines[0], rule, *lines[1:], rule, *notes])


def as_html(
    estimate: Estimate, covariance: Covariance, columns: dict[str, Floats], level: float
) -> str:
    header, *rows = (
        [html.escape(cell) for cell in row] for row in cells(estimate, covariance, columns, level)
    )
    title, *facts = map(html.escape, heading(estimate, covariance))
    # The classes stop notebooks from reading the dollar signs in names as mathematics.
    lines = ['<div class="tex2jax_ignore mathjax_ignore">']
    lines.append(f"<p><strong>{title}</strong><br>{'<br>'.join(facts)}</p>")
    lines.append('<table style="text-align: right; font-variant-numeric: tabular-nums">')
    lines.append(f"<thead><tr><th>{'</th><th>'.join(header)}</th></tr></thead><tbody>")
    for name, *values in rows:
        label = f'<th scope="row" style="text-align: left">{name}</th>'
        lines.append(f"<tr>{label}<td>{'</td><td>'.join(values)}</td></tr>")
    lines.append("</tbody></table>")
    lines += [f"<p>{html.escape(note)}</p>" for note in (*estimate.notes, *covariance.notes)]
    return "\n".join([*lines, "</div>"])
