"""Says in words why an incident fired, and what a series is judged by."""

from datetime import timedelta

from offkilter.agents.engine.output import SeriesView
from offkilter.agents.engine.rules import lines_of, merge
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.schemas.readings import Series
from offkilter.agents.schemas.records import Anomaly
from offkilter.models.human_readable import span
from offkilter.models.options import micros

_CAUSES = {
    "spike": "A reading was above the range that was expected.",
    "dip": "A reading was below the range that was expected.",
    "shift": "The readings moved to another level and stayed there. The expected range follows them in time.",
    "drift": "The readings kept moving one way, though each may be within the range expected of it.",
    "pattern": "The readings did not move as they usually do, though each may be within its range.",
    "stuck": "The value repeated far more often than this series' values do.",
    "idle": "The series rested for far longer than it usually does at such a time.",
    "held": "The series stayed in one state, or kept switching, for far longer than it usually does.",
    "absent": "A state that the series usually returns to did not come.",
    "overrun": "A ramp went on far past the point at which it usually starts again.",
    "cycling": "The machine started and stopped far more often than it ever has.",
    "silent": "No reading came for longer than this series usually takes, or than its `silent_after` allows.",
    "out_of_range": "A reading was outside the `range` that its rule says the sensor can report.",
    "threshold": "The readings crossed a threshold of their rule.",
    "breach": "The readings were forecast to cross a limit of their rule, or had crossed it.",
    "joint": "The device's metrics did not fit one another, though each may be ordinary by itself.",
    "clock": "The device's times stopped agreeing with the times at which its messages arrived.",
    "flare_up": "The readings were well above their recent baseline.",
    "decline": "The readings were well below their recent baseline.",
    "against_group": "The series moved against the rest of its group.",
    "unlike_peers": "The series was far from the other members of its group.",
}


def explain_incident(incident: Anomaly, first: Anomaly) -> list[str]:
    """Sentences about an incident and its first record."""
    sentences = [_CAUSES[first.kind]] if first.kind in _CAUSES else []
    ranked = sorted(first.scorers.items(), key=lambda scorer: -scorer[1])
    # A score just above 1 must not be shown as 1.00.
    if fired := [f"{name} ({max(score, 1.01):,.2f})" for name, score in ranked if score > 1]:
        sentences.append(f"When it opened, these scorers were above 1: {', '.join(fired)}.")
        lower, value, upper = first.lower, first.value, first.upper
        if lower is not None and value is not None and upper is not None and lower < value < upper:
            sentences.append("That reading was within its expected range, and counted with those before it.")
    if first.kind != incident.kind:
        sentences.append(f"It then turned from `{first.kind}` into `{incident.kind}`.")
    if incident.late:
        sentences.append("It was found in readings that were uploaded late.")
    return sentences


def in_words(view: SeriesView) -> str:
    """A series' state, and what has been learnt about it."""
    # If a scorer needs longer than the usual warm-up, the total is unknown and `needed` is `readings + 1`.
    of = f" of {view.needed}" if view.needed > view.readings + 1 else ""
    state = f"learning: {view.readings}{of} readings" if view.state == "learning" else view.state
    waiting = [name for name, scorer in view.scorers.items() if scorer.score is None]
    learning = [f"no score yet from {', '.join(waiting)}"] if waiting and view.state != "learning" else []
    return "; ".join([state, *view.notes, *learning])


def rules_in_words(settings: EngineSettings, series: Series) -> list[str]:
    """What the configuration changes about when this series fires."""
    options = merge([rule for rule in settings.rules if rule.match.fits(*series)], settings.sensitivity)
    silence = options.silent_after
    phrases = [
        options.ignore and "ignored",
        options.scorers is not None and f"scored by {', '.join(options.scorers) or 'no scorer'}",
        options.sensitivity != "normal" and f"{options.sensitivity} sensitivity",
        options.direction != "both" and f"fires only on changes {options.direction}wards",
        options.min_change and f"fires only on a change of at least {options.min_change}",
        options.min_duration and f"fires only after {span(micros(options.min_duration))}",
        options.kind != "auto" and f"treated as `{options.kind}`",
        not options.stuck and "never reported as stuck",
        silence == "never" and "never reported as silent",
        isinstance(silence, timedelta) and f"silent after {span(micros(silence))}",
        *(line.label for line in lines_of(settings.rules, series)),
    ]
    return [phrase for phrase in phrases if isinstance(phrase, str)]
