import numpy as np

from offkilter.models.calibration.episodes import EPISODES, INPUTS, PAUSE, follow_episodes
from offkilter.models.scorer import STEP


def inputs_after(odd_readings, calm_readings=()):
    """Those for the time since the last episode, the number of episodes and the length of the open one."""
    episodes, step, inputs = np.zeros(1, EPISODES), np.zeros(1, STEP), np.zeros(INPUTS, np.float32)
    for count in sorted([*odd_readings, *calm_readings]):
        step["count"] = count
        follow_episodes(episodes[0], step[0], count in odd_readings, inputs)
    return inputs


def test_odd_readings_with_no_long_pause_are_one_episode():
    first, one, two = (inputs_after(each) for each in ([100], [100, 100 + PAUSE], [100, 101 + PAUSE]))
    assert one[0] == first[0] > two[0]
    assert one[1] == first[1] < two[1]
    assert one[2] > first[2] == two[2]


def test_ordinary_readings_may_be_skipped():
    odd = [100, 110, 500, 2000]
    np.testing.assert_array_equal(inputs_after(odd), inputs_after(odd, set(range(2000)) - set(odd)))
