"""Seeded signals that the tests of several layers build on."""

import numpy as np
from scipy.signal import lfilter


def white(count, seed=0):
    """Gaussian noise, of mean 0 and variance 1."""
    return np.random.default_rng(seed).normal(size=count)


def arma(ar, ma, count, seed=0):
    return lfilter([1, *ma], [1, *np.negative(ar)], white(count, seed))
