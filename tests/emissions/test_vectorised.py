import numpy as np
from numpy.testing import assert_allclose

from markovia.emissions import vectorised


def test_they_agree_with_numpy_over_all_floats():
    rng = np.random.default_rng(0)
    edges = [5e-324, 1, np.finfo(float).max, np.nan, np.sqrt(2), np.sqrt(0.5)]
    near_one = 1 + rng.normal(0, 1e-9, 100)
    x = np.concatenate((10 ** rng.uniform(-320, 308, 5001), rng.random(5000), near_one, edges))
    assert_allclose(vectorised.log(x), np.log(x), 1e-15)
    assert_allclose(vectorised.log1p(x), np.log1p(x), 1e-15)
    assert_allclose(vectorised.log1p(-x[x < 1]), np.log1p(-x[x < 1]), 1e-15)
    x = np.append(rng.uniform(-700, 700, 5000), [-np.inf, -1e300, 0])
    assert_allclose(vectorised.exp(x), np.exp(x), 1e-15)
