"""Maximum likelihood with standard errors that stay honest when the model is wrong."""

import importlib
from typing import TYPE_CHECKING

from fastsandwich.config import __version__, get_include, show_config
from fastsandwich.errors import (
    ApproximationWarning,
    ConvergenceError,
    DroppedRowsWarning,
    EstimabilityWarning,
    FastSandwichWarning,
    InputError,
    SeparationError,
)
from fastsandwich.validity import Validity, validity

if TYPE_CHECKING:
    from fastsandwich import ising, laplace
    from fastsandwich.adapters.robust import robust
    from fastsandwich.backend import meat, sandwich
    from fastsandwich.covariance.cluster import Cluster
    from fastsandwich.covariance.conley import Conley
    from fastsandwich.covariance.hac import HAC
    from fastsandwich.covariance.panel import DriscollKraay, PanelHAC
    from fastsandwich.covariance.panel_corrected import PanelCorrected
    from fastsandwich.covariance.resampling import Bootstrap, Jackknife
    from fastsandwich.custom.fitting import m_estimate, mle
    from fastsandwich.diagnostics.verdict import Misspecification
    from fastsandwich.distributions.divergence import kl_divergence
    from fastsandwich.distributions.fitting import fit_distribution
    from fastsandwich.distributions.projection import Projection, fisher_information, project
    from fastsandwich.families import Tweedie
    from fastsandwich.laplace.mixed import fit_mixed
    from fastsandwich.many.fits import Fits
    from fastsandwich.many.fitting import fit_many
    from fastsandwich.regression import fit
    from fastsandwich.results.result import Result

__all__ = [
    "ApproximationWarning",
    "Bootstrap",
    "Cluster",
    "Conley",
    "ConvergenceError",
    "DriscollKraay",
    "DroppedRowsWarning",
    "EstimabilityWarning",
    "FastSandwichWarning",
    "HAC",
    "Fits",
    "InputError",
    "Jackknife",
    "Misspecification",
    "PanelCorrected",
    "PanelHAC",
    "Projection",
    "Result",
    "SeparationError",
    "Tweedie",
    "Validity",
    "__version__",
    "fisher_information",
    "fit",
    "fit_distribution",
    "fit_many",
    "fit_mixed",
    "get_include",
    "ising",
    "kl_divergence",
    "laplace",
    "m_estimate",
    "meat",
    "mle",
    "project",
    "robust",
    "sandwich",
    "show_config",
    "validity",
]

# The names above that are imported on first use, with their modules.
_LAZY = {
    "Bootstrap": "covariance.resampling",
    "Cluster": "covariance.cluster",
    "Conley": "covariance.conley",
    "DriscollKraay": "covariance.panel",
    "Fits": "many.fits",
    "HAC": "covariance.hac",
    "Jackknife": "covariance.resampling",
    "Misspecification": "diagnostics.verdict",
    "PanelCorrected": "covariance.panel_corrected",
    "PanelHAC": "covariance.panel",
    "Projection": "distributions.projection",
    "Result": "results.result",
    "Tweedie": "families",
    "fisher_information": "distributions.projection",
    "fit": "regression",
    "fit_distribution": "distributions.fitting",
    "fit_many": "many.fitting",
    "fit_mixed": "laplace.mixed",
    "ising": "ising",
    "kl_divergence": "distributions.divergence",
    "laplace": "laplace",
    "m_estimate": "custom.fitting",
    "meat": "backend",
    "mle": "custom.fitting",
    "project": "distributions.projection",
    "robust": "adapters.robust",
    "sandwich": "backend",
    "__pyx_capi__": "kernels.meats.exported",  # where Cython finds what __init__.pxd declares
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = importlib.import_module(f"{__name__}.{_LAZY[name]}")
        globals()[name] = found = module if _LAZY[name] == name else getattr(module, name)
        return found

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
