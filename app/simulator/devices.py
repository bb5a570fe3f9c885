"""The kinds of simulated device. Each has one hidden load, which all its metrics follow."""

from typing import NamedTuple


class Metric(NamedTuple):
    """value = base + swing × load + noise, rounded to `decimals`."""

    name: str
    base: float
    swing: float
    noise: float
    decimals: int


class Kind(NamedTuple):
    """The sizes of the parts of the load, which stays roughly between -1 and 1."""

    metrics: tuple[Metric, ...]
    daily: float
    weekend: float = 0.0
    """How far the load falls on Saturday and Sunday."""
    cycle: float = 0.0
    cycle_minutes: float = 60.0
    wander: float = 0.03


KINDS = {
    "freezer": Kind((Metric("temp", -19, 1.5, 0.08, 2),), daily=0.1, cycle=0.9, cycle_minutes=47),
    "meter": Kind((Metric("power", 42, 18, 0.7, 1),), daily=0.8, weekend=0.5),
    "probe": Kind((Metric("temp", 14, 5, 0.12, 2),), daily=1.0),
    "pump": Kind(
        (
            Metric("flow", 32, 9, 0.25, 2),
            Metric("pressure", 4.2, -0.7, 0.02, 3),
            Metric("current", 11.5, 2.4, 0.08, 2),
            Metric("temp", 61, 5, 0.2, 1),
        ),
        daily=0.6,
        cycle=0.3,
        cycle_minutes=23,
        wander=0.12,
    ),
    "room": Kind(
        (
            Metric("temp", 21, 1.6, 0.05, 2),
            Metric("humidity", 45, -6, 0.3, 1),
            Metric("co2", 780, 220, 8, 0),
        ),
        daily=0.8,
        weekend=0.4,
        wander=0.06,
    ),
    "turbine": Kind(
        (
            Metric("wind", 9, 3, 0.12, 2),
            Metric("rotor_speed", 13, 2.5, 0.06, 2),
            Metric("power", 1400, 650, 14, 0),
            Metric("current", 1170, 540, 13, 0),
            Metric("voltage", 690, -3, 0.6, 1),
            Metric("pitch", 6, 2.5, 0.1, 2),
            Metric("vibration", 2.1, 0.6, 0.04, 3),
            Metric("oil_pressure", 3.4, 0.3, 0.015, 3),
            Metric("gearbox_temp", 64, 7, 0.2, 1),
            Metric("bearing_temp", 48, 5, 0.2, 1),
        ),
        daily=0.4,
        cycle=0.2,
        cycle_minutes=131,
        wander=0.2,
    ),
}
SINGLE_METRIC = tuple(name for name, kind in KINDS.items() if len(kind.metrics) == 1)
SITES = ("north", "south", "harbour")
