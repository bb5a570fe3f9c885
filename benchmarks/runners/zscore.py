"""The Python peers' exponentially weighted z-score. Streams.java has the same."""

WINDOW = 500
THRESHOLD = 5.0
EMPTY = (0, 0.0, 0.0)


def score_and_learn(state: tuple[int, float, float], value: float, warm_up: int) -> tuple[float, tuple]:
    count, mean, variance = state
    deviation = value - mean
    score = abs(deviation) / variance**0.5 if count >= warm_up and variance > 0 else 0.0
    weight = 1 / min(count + 1, WINDOW)
    return score, (count + 1, mean + weight * deviation, (1 - weight) * (variance + weight * deviation**2))
