"""One scale for every scorer: a score above 1 is anomalous, judged by the series' own history."""

import numpy as np

from offkilter.models.kernel import Record, kernel, record

SENSITIVITIES = {"low": 1.3, "normal": 1.0, "high": 0.8}
"""What multiplies a calibrated threshold."""

CRITICAL = 3.2
"""The score from which an incident is critical. Noise with a tail of x⁻⁴ reaches it 100 times less often than 1."""

WARM_UP = 100  # views before a calibrated scorer has a say
LEAST = 6.0  # spreads: Gaussian noise passes this twice in 10⁹ readings

CALIBRATION = record(views="i8", peak="f8")


@kernel
def judge(state: Record, size: float, cadence: float) -> float:
    """The size of surprise that scores 1, or NaN while it is not known. Then learn from this one."""
    threshold = max(LEAST, 1.2 * state.peak)
    state.peak = max(state.peak * 0.9995, min(size, threshold))
    state.views += 1
    return threshold if state.views > WARM_UP else np.nan
