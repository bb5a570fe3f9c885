"""Finds keys of the rules that can have no effect where they are written."""

from collections.abc import Iterator, Sequence

from offkilter.agents.engine.rules import ANY_KIND, Bounds, Match, Rule
from offkilter.models.scorer import SeriesScorer

DEVICE_KINDS = ("joint", "clock")
"""The kinds of incident that have no metric."""
KINDS = (
    *("spike", "dip", "shift", "drift", "pattern", "stuck", "idle", "held", "absent", "overrun", "cycling"),
    *("threshold", "out_of_range", "breach", "silent"),
    *("flare_up", "decline", "against_group", "unlike_peers", *DEVICE_KINDS),
)
_KEY_OF_KIND = {"threshold": "thresholds", "out_of_range": "range", "breach": "limits"}
_FOR_SCORERS = ("sensitivity", "direction", "min_change", "min_duration", "kind")


def idle_keys(rules: Sequence[Rule]) -> Iterator[str]:
    """A message for each key that has no effect on any series."""
    for at, rule in enumerate(rules):
        problems = [
            *_overruled(rule, rules[at + 1 :]),
            *_severities(rule, rules),
            *_unreachable(rule, rules[at + 1 :]),
        ]
        yield from (f"rules.{at}.{key} has no effect: {why}" for key, why in problems)


def _overruled(rule: Rule, later: Sequence[Rule]) -> Iterator[tuple[str, str]]:
    """A later rule may undo `ignore` or `scorers` for some series, and the other keys then apply to those."""
    given = [key for key in Rule.model_fields if key in rule.model_fields_set - {"match", "ignore"}]
    if rule.ignore and not any("ignore" in each.model_fields_set and not each.ignore for each in later):
        yield from ((key, "the rule ignores these series") for key in given)
    elif rule.scorers == {} and not any(each.scorers for each in later):
        advice = "it concerns scorers, and the rule has none; a threshold takes `for`"
        yield from ((key, advice) for key in given if key in _FOR_SCORERS)
    wider = (each for each in later if each.match in (rule.match, Match()))
    if rule.thresholds and any("thresholds" in each.model_fields_set for each in wider):
        yield "thresholds", "a later rule replaces them for the same series; list them all in one rule"


def _severities(rule: Rule, rules: Sequence[Rule]) -> Iterator[tuple[str, str]]:
    scorers = [scorer for each in rules for scorer in (each.scorers or {}).values()]
    kinds = {
        *KINDS,
        *(kind for scorer in scorers if isinstance(scorer, SeriesScorer) for kind in scorer.kinds),
    }
    for kind in rule.severity:
        key, needed = f"severity.{kind}", _KEY_OF_KIND.get(kind)
        if kind not in kinds and kind != ANY_KIND:
            yield key, f"there is no such kind; the kinds are {', '.join(sorted(kinds))}"
        elif kind in DEVICE_KINDS and rule.match.metric != "*":
            yield key, "such an incident is of a whole device, and the rule matches a metric"
        elif needed and all(getattr(each, needed) in ((), Bounds()) for each in rules):
            yield key, f"no rule has `{needed}`"


def _unreachable(rule: Rule, later: Sequence[Rule]) -> Iterator[tuple[str, str]]:
    if any("range" in each.model_fields_set for each in later):
        return
    for at, threshold in enumerate(rule.thresholds):
        bound = rule.range.max if threshold.sign > 0 else rule.range.min
        if bound is not None and threshold.sign * (threshold.limit - bound) >= 0:
            yield f"thresholds.{at}", "a reading beyond it is outside `range`, and is not believed"
