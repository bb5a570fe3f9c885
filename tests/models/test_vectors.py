"""Vectors give the bits that NumPy does, whatever parts their length is made of."""

import math

import numba
import numpy as np
import pytest

from offkilter.models.dense import WIDEST_BLOCK, apply_layer, dense_layer, padded_size
from offkilter.models.kernel import record
from offkilter.models.vectors import add_to, bits, lane_of, load, store, total, where, with_lane


@numba.njit
def calculate(records, lane):
    lines = records[0].lines
    a, b = load(lines, 0), load(lines, 1)
    store(lines, 2, min(max(a * b - 0.1, -1), b) / (3 + a * a))
    add_to(lines, 3, with_lane(a, lane, np.float32(7)))
    return total(a)


@pytest.mark.parametrize(("number", "length"), [("f4", 1), ("f4", 8), ("f4", 47), ("f8", 5)])
def test_arithmetic_is_that_of_numpy_and_touches_only_its_line(number, length):
    records = np.zeros(1, record(lines=(number, (5, length))))
    for lane in {0, length // 2, length - 1}:
        records["lines"] = np.random.default_rng(lane).normal(size=(5, length))
        a, b, _, sums, beyond = records["lines"][0].copy()
        assert calculate(records, lane) == pytest.approx(a.sum(dtype=float), abs=1e-5)
        mixed = np.minimum(np.maximum(a * b - 0.1, -1), b) / (3 + a * a)
        sums += np.where(np.arange(length) == lane, 7, a)
        np.testing.assert_array_equal(records["lines"][0], [a, b, mixed, sums, beyond])


@numba.njit
def choose(records):
    lines = records[0].lines
    a, b = load(lines, 0), load(lines, 1)
    mask = ((a < b) & ~(a > 0.5)) | (b == 0)
    store(lines, 2, where(mask, math.sqrt(abs(a)), -1))
    return bits(mask), lane_of(a, len(lines[0]) - 1)


@pytest.mark.parametrize(("number", "length"), [("f4", 16), ("f4", 27), ("f8", 4)])
def test_masks_are_those_of_numpy(number, length):
    records = np.zeros(1, record(lines=(number, (3, length))))
    a, b, chosen = records["lines"][0]
    a[:], b[:] = np.random.default_rng(0).normal(size=(2, length))
    a[0], b[1] = np.nan, 0
    mask = ((a < b) & ~(a > 0.5)) | (b == 0)
    assert choose(records) == (sum(1 << int(at) for at in np.flatnonzero(mask)), a[-1])
    np.testing.assert_array_equal(chosen, np.where(mask, np.sqrt(abs(a)), -1))


def test_vectors_of_different_lengths_or_precisions_do_not_compile():
    records = np.zeros(1, record(short=("f4", (2,)), long=("f4", (3,)), double=("f8", (2,))))
    for function in (
        lambda each: total(load(each[0].short, 0) + load(each[0].long, 0)),
        lambda each: total(load(each[0].short, 0) + load(each[0].double, 0)),
    ):
        with pytest.raises(numba.TypingError):
            numba.njit(function)(records)


@numba.njit
def run_layer(layer, x):
    y = np.empty(padded_size(layer), np.float32)
    apply_layer(layer, x, y)
    return y


@pytest.mark.parametrize("outputs", [5, 2 * WIDEST_BLOCK + 5])
def test_a_dense_layer_is_a_matrix_product(outputs):
    random = np.random.default_rng(0)
    lines, x = random.normal(size=(12, outputs)), random.normal(size=11).astype(np.float32)
    np.testing.assert_allclose(
        run_layer(dense_layer(lines), x)[:outputs], lines[0] + x @ lines[1:], atol=1e-5
    )
