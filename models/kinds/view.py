"""What the kind of a series says about one reading."""

from offkilter.models.kernel import Record, kernel, record

KINDS = ("level", "states", "bounded", "sawtooth", "angle")
LEVEL, STATES, BOUNDED, SAWTOOTH, ANGLE = range(len(KINDS))
AUTO = -1  # in a rule that states no kind

NO_FAULT = 0
STRAY = 1  # the value is between or beyond the machine's states
RESTING = 2  # it has been off, on its floor or at zero for too long, or at the wrong hours
HELD = 3  # it has been in another state, or on its ceiling, for too long
RESTLESS = 4  # it has not been back to its floor
ABSENT = 5  # one of its states no longer comes
OVERRUN = 6  # a ramp has passed its usual turning point
CYCLING = 7  # the machine starts far more often than it ever has

UNFAMILIAR = 0  # the scorers decide alone
FAMILIAR = 1  # the value and the move to it have been seen before: the scorers' bar is raised
EXPLAINED = 2  # the scorers' errors come from a change of state or a reset, and do not count

VIEW = record(
    kind="i1",
    familiarity="i1",
    fault="i1",
    direction="i1",  # of the fault
    is_due="?",  # the series is resting, in an hour that nearly always has activity
    is_skewed="?",  # the series has a long upper tail
    is_at_home="?",  # it is in one of its states, on its floor or on its ceiling
    is_erratic="?",  # its bursts differ widely in height, unlike the days of a solar panel
    is_dead="?",  # it reads zero or has frozen, which is never a new normal
    is_unproven="?",  # a machine that ran at a wrong level is off, which shows no recovery
    hides_drift="?",  # it is a sawtooth whose turning points are learnt within a day, wherever they go
    score="f8",  # of the fault; above 1 is anomalous
    expected="f8",  # with the values that are familiar now; NaN where the kind has no view
    lower="f8",
    upper="f8",
    tolerance="f8",  # how far from `expected` a machine's state reaches
    lowest="f8",  # the bounds that the series keeps within
    highest="f8",
    level="f8",  # the state, bound or turning point that the fault concerns
    duration="f8",  # µs for which the fault's run has lasted
    longest="f8",  # and the longest one before; 0 if there was none, or if its length is not the fault
)


@kernel
def suspect(
    view: Record, fault: int, score: float, direction: int, level: float, duration: float, longest: float
) -> None:
    """Keep this fault if its score is the highest so far."""
    if score > view.score:
        view.fault, view.score, view.direction = fault, score, direction
        view.level, view.duration, view.longest = level, duration, longest
