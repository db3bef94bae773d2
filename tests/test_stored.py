"""Results that a release pickled must open, and answer as a fresh fit does."""

import pickle

import pytest
from numpy.testing import assert_allclose
from support import stored


@pytest.mark.parametrize("release", ["0.2.0"])
def test_stored_results_open_whole(release):
    opened = pickle.loads((stored.FOLDER / f"results-{release}.pickle").read_bytes())
    for name, (fresh, new) in stored.results().items():
        old = opened[name]
        assert old.names == fresh.names and old.summary()
        assert_allclose(old.conf_int(), fresh.conf_int(), rtol=1e-6, atol=1e-9)
        if new is not None:
            assert_allclose(old.predict(new), fresh.predict(new), rtol=1e-6, atol=1e-9)
