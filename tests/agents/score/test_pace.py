import pytest

from offkilter.agents.score.pace import LIVE_INTERVAL, PATIENT_INTERVAL, Arrival, Pace
from offkilter.models.options import SECOND

LIGHT, HEAVY = 10_000, 5_000_000  # bytes
LIVE, PATIENT, BACKLOG = (LIVE_INTERVAL, False), (PATIENT_INTERVAL, False), (PATIENT_INTERVAL, True)


@pytest.mark.parametrize(
    ("ages", "remote_write", "size", "pace"),
    [
        ([], [], 0, LIVE),
        ([0.2], [False], HEAVY, LIVE),
        ([2], [False], LIGHT, LIVE),  # as when a producer's clock is behind
        ([2], [False], HEAVY, (0.6, True)),
        ([60], [False], HEAVY, (1.0, True)),
        ([60], [False], LIGHT, BACKLOG),
        ([60, 0.2], [False, False], HEAVY, LIVE),
        ([0.2, 0.2], [True, True], LIGHT, PATIENT),
        ([0.2, 0.2], [True, False], LIGHT, LIVE),
    ],
)
def test_only_readings_that_can_wait_are_left_to_pile_up(ages, remote_write, size, pace):
    arrivals = [Arrival(int(-age * SECOND), each) for age, each in zip(ages, remote_write, strict=True)]
    assert Pace.after(arrivals, size, now=0) == pace
