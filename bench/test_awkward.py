"""Estimators and methods on shapes that their main benchmarks avoid. Fits are not included."""

import numpy as np
import pytest
from contestants import Peer, R
from synthetic import design, labels, response, shape

import fastsandwich as fs

SIZES = [300, 1_000_000]
CLUSTERS = {
    "single rows": lambda n: [np.random.default_rng(0).permutation(n)],
    "Zipf sizes": lambda n: [np.minimum(np.random.default_rng(0).zipf(1.3, n), n)],
    "three ways": lambda n: [labels(n, G, seed=G) for G in (n // 5, 30, 50)],
}


def fitted(n, family="gaussian"):
    X = design(n, 10)
    y = response(X, family)
    return fs.fit(X, y, family=family), X, y


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("kind", CLUSTERS)
def test_clusters(race, scaled, kind, n):
    fit, X, y = fitted(scaled(n, 300))
    ways = CLUSTERS[kind](len(y))
    peer = R(
        'vcov_cluster(fit, ways, ssc = ssc(G.df = "conventional"), vcov_fix = FALSE)[2, 2]',
        needs="fixest",
        setup="fit <- feols.fit(y, cbind(1, X)); ways <- as.data.frame(ways)",
        X=X,
        y=y,
        ways=np.column_stack(ways),
    )
    with np.testing.suppress_warnings() as caught:
        caught.filter(fs.FastSandwichWarning)  # of a repair
        race(
            f"CR1, {kind}, {shape(X)}",
            lambda: fit.with_vcov(fs.Cluster(*ways)).raw_cov[1, 1],
            peers={"fixest": peer},
        )


@pytest.mark.parametrize("n", [300, 50_000])
@pytest.mark.parametrize(
    ("name", "vcov", "call"),
    [
        ("HC4", "HC4", 'vcovHC(fit, "HC4")'),
        (
            "prewhitened Newey-West",
            fs.HAC(bandwidth="newey_west", prewhite=True),
            "NeweyWest(fit, adjust = TRUE)",
        ),
        (
            "Parzen, Andrews's bandwidth",
            fs.HAC("parzen", bandwidth="andrews"),
            'kernHAC(fit, kernel = "Parzen", prewhite = FALSE)',
        ),
    ],
)
def test_sandwich(race, scaled, name, vcov, call, n):
    fit, X, y = fitted(scaled(n, 300), "binomial")
    setup = "fit <- glm(y ~ X, binomial, control = list(epsilon = 1e-14))"
    race(
        f"{name}, logit, {shape(X)}",
        lambda: fit.with_vcov(vcov).se,
        peers={"sandwich": R(f"sqrt(diag({call}))", needs="sandwich", setup=setup, X=X, y=y)},
        rtol=1e-5,
    )


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("method", ["residuals", "scores", "leverage", "predict", "wald", "delta"])
def test_methods_of_a_logit(race, scaled, method, n):
    fit, X, y = fitted(scaled(n, 300), "binomial")
    fit, rows = fit.with_vcov("model"), np.eye(11)[1:3]

    def setup():
        import statsmodels.api as sm

        return sm.Logit(y, sm.add_constant(X)).fit(disp=False, tol=1e-12)

    def ratio(b):
        return b[1:2] / b[2]

    ours, theirs = {
        "residuals": (fit.residuals, lambda sm: y - sm.predict()),
        "scores": (fit.scores, lambda sm: sm.model.score_obs(sm.params)),
        "leverage": (fit.leverage, lambda sm: sm.get_influence().hat_matrix_diag),
        "predict": (lambda: fit.predict(X), lambda sm: sm.predict(sm.model.exog)),
        "wald": (lambda: fit.wald(rows).chi2, lambda sm: sm.wald_test(rows, scalar=True).statistic),
        "delta": (
            lambda: fit.delta(ratio).se,
            lambda sm: sm._get_wald_nonlinear(ratio).se_vectorized(),
        ),
    }[method]
    peer = Peer(theirs, needs="statsmodels.api", setup=setup)
    race(f"{method} after a logit, {shape(X)}", ours, peers={"statsmodels": peer}, atol=1e-6)
