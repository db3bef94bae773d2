"""A result as a table: in text, pandas, notebooks and maketables."""

from typing import Any

from fastsandwich._types import Floats
from fastsandwich.errors import optional
from fastsandwich.results.coefficients import Coefficients

MAKETABLES_COLUMNS = {
    "estimate": "b",
    "statistic": "t",
    "pvalue": "p",
    "lower": "ci95l",
    "upper": "ci95u",
}


def coefficient_table(fit: Any, level: float) -> dict[str, Floats]:
    """The columns of one result's table or, with a row for each fit, of `fit_many`'s."""
    bounds = fit.conf_int(level)
    return {
        "estimate": fit.params,
        "se": fit.se,
        "model_se": fit.model_se,
        "statistic": fit.statistics,
        "df": fit.df,
        "pvalue": fit.pvalues,
        "lower": bounds[..., 0],
        "upper": bounds[..., 1],
    }


class Publishing(Coefficients):
    """The table of coefficients, and the hooks by which other libraries find it."""

    def to_frame(self, level: float = 0.95) -> Any:
        """The coefficient table as a pandas frame, indexed by name."""
        pandas = optional("pandas", "tables")
        return pandas.DataFrame(
            coefficient_table(self, level), index=pandas.Index(self.names, name="term")
        )

    def to_dict(self, level: float = 0.95) -> dict[str, Any]:
        """The result as plain lists, numbers and strings."""
        columns = {name: values.tolist() for name, values in coefficient_table(self, level).items()}
        return {
            "model": self._estimate.title,
            "nobs": self.nobs,
            "loglik": self.loglik,
            "estimator": self.estimator,
            "factor": self.factor,
            **self._covariance.meat.details,
            "names": self.names,
            "params": columns.pop("estimate"),
            "pvalues": columns.pop("pvalue"),
            **columns,
            **{name: self._estimate.extras[name] for name in self._estimate.gradients},
            **self._estimate.errors(self._covariance.working),
            "level": level,
            "cov": self.cov.tolist(),
            "notes": self.notes,
        }

    def summary(self, level: float = 0.95) -> str:
        """A table with the robust and model-based errors side by side."""
        from fastsandwich.results.summary import as_text

        return as_text(self._estimate, self._covariance, coefficient_table(self, level), level)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        from fastsandwich.results.summary import as_html

        return as_html(self._estimate, self._covariance, coefficient_table(self, 0.95), 0.95)

    @property
    def __maketables_coef_table__(self) -> Any:
        return self.to_frame().rename(columns=MAKETABLES_COLUMNS)

    @property
    def __maketables_depvar__(self) -> str:
        formula = getattr(self._estimate.reader, "formula", None)
        return "y" if formula is None else str(formula.response.text)

    @property
    def __maketables_fixef_string__(self) -> str | None:
        absorbed = self._estimate.absorbed
        return None if absorbed is None else "+".join(absorbed)

    @property
    def __maketables_default_stat_keys__(self) -> list[str]:
        return ["N", "se_type"]

    def __maketables_stat__(self, key: str) -> Any:
        estimate, meat = self._estimate, self._covariance.meat
        clusters = " x ".join(f"{count:,}" for count in meat.details.get("clusters", ()))
        return {
            "N": round(estimate.nobs),
            "ll": estimate.loglik,
            "se_type": meat.name,
            "n_clusters": clusters or None,
        }.get(key)
