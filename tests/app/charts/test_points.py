import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from offkilter.app.charts.points import POINT, thin


@given(st.integers(0, 2**32), st.integers(0, 3000), st.integers(3, 400), st.sampled_from([1, 5, 10**15]))
def test_thinning_keeps_order_and_extremes_within_its_limit(seed, count, most, span):
    random = np.random.default_rng(seed)
    points = np.zeros(count, POINT)
    points["series"], points["time"] = random.integers(0, 4, count), random.integers(-span, span, count)
    points["value"] = np.where(random.random(count) < 0.1, np.nan, random.standard_cauchy(count))
    points["score"] = np.where(random.random(count) < 0.3, np.nan, random.random(count))
    thinned = points[thin(points, most)]
    for series in range(4):
        whole = points[(points["series"] == series) & ~np.isnan(points["value"])]
        kept = thinned[thinned["series"] == series]
        assert len(kept) == len(whole) if len(whole) <= most else 0 < len(kept) <= most
        assert (np.diff(kept["time"]) >= 0).all()
        for sign, column in ((1, "value"), (-1, "value"), (1, "score")):
            assert np.nanmax(sign * kept[column], initial=0) == np.nanmax(sign * whole[column], initial=0)
