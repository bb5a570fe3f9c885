"""The options that apply to each series once its matching rules are merged, also as a table for kernels."""

from typing import Any

import numpy as np

from offkilter.agents.engine.rules import MOST_THRESHOLDS, Bounds, Match, Rule, SeriesOptions, merge
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.schemas.labels import prometheus_name
from offkilter.agents.schemas.metric_types import MetricType, declared_type
from offkilter.agents.schemas.readings import Series
from offkilter.models.calibration.scale import SENSITIVITIES
from offkilter.models.kernel import record
from offkilter.models.kinds.hints import Hints, hints_of
from offkilter.models.kinds.view import AUTO, KINDS
from offkilter.models.options import amount_and_share, micros
from offkilter.models.preprocessing.signal import COUNTER, GAUGE, UNDECIDED
from offkilter.models.scorer import Scorer
from offkilter.models.scorers import DEFAULT_SCORERS, make_scorers

NEVER = 1 << 61
"""A span of µs that no two times are apart, and that can be added to any time."""

_THRESHOLD = record(
    sign="i8",  # 1 above, -1 below
    limit="f8",
    clear="f8",
    duration="i8",
    rank="i8",  # 0 for a warning, 2 for a critical one, and 1 if the threshold does not say
)

RULE = record(
    threshold_scale="f8",  # multiplies calibrated thresholds
    direction="i8",  # 1 up, -1 down, 0 both
    min_change="f8",
    min_share="f8",  # `min_change`, where it is given as a share of the expected value
    min_duration="i8",
    lowest="f8",
    highest="f8",
    metric_type="i8",  # GAUGE, COUNTER or UNDECIDED
    counter_hint="?",  # its messages declare it a counter, or its name suggests one
    kind="i8",  # an index of KINDS, or AUTO
    angle_hint="?",  # these three are from its name
    is_amount="?",
    is_percentage="?",
    is_up="?",  # it is the series by which Prometheus says whether its target is up
    stuck="?",
    fixed_threshold="?",  # the user has given every scorer its threshold
    silent_after="i8",  # 0 to learn it
    threshold_count="i8",
    thresholds=(_THRESHOLD, MOST_THRESHOLDS),
)
"""A resolved rule as kernels read it."""


SCRAPE_REPORTS = (
    "up",
    "scrape_duration_seconds",
    "scrape_samples_scraped",
    "scrape_samples_post_metric_relabeling",
    "scrape_series_added",
    "scrape_timeout_seconds",
    "scrape_sample_limit",
    "scrape_body_size_bytes",
)
"""The series that Prometheus itself adds to a target's at each scrape, even one that fails."""

# These come before the user's rules, for series from Prometheus only.
_PROMETHEUS_RULES = (
    # They all change when a target goes down, which is reported once by itself.
    *(Rule(match=Match(metric=name)).model_copy(update={"scorers": {}}) for name in SCRAPE_REPORTS),
    # Scoring our own metrics and alerts would make more of them, which would be scored in turn.
    *(Rule(match=Match(metric=glob), ignore=True) for glob in ("offkilter_*", "ALERTS", "ALERTS_FOR_STATE")),
)


class ResolvedRules:
    """A resolved rule is the merger of all the rules that match a series. Each one met so far has an id."""

    def __init__(self, settings: EngineSettings) -> None:
        self._settings, self._rules = settings, [*_PROMETHEUS_RULES, *settings.rules]
        self._ids: dict[tuple[tuple[int, ...], MetricType | None, Hints, bool], int] = {}
        self._resolved: list[SeriesOptions] = []
        self._merged: dict[tuple[int, ...], SeriesOptions] = {}
        """Resolved rules that differ only in a series' type or name share these options."""
        self._default_scorers: dict[str, Scorer] = {}
        self.table = np.zeros(0, RULE)
        """By id."""
        self.has_up = False
        """Whether any of them `is_up`."""

    def __getitem__(self, rule_id: int) -> SeriesOptions:
        return self._resolved[rule_id]

    def scorers(self, rule_id: int) -> dict[str, Scorer]:
        named = self._resolved[rule_id].scorers
        if named is not None:
            return named
        self._default_scorers = self._default_scorers or make_scorers(DEFAULT_SCORERS)
        return self._default_scorers

    def resolve(self, series: Series) -> int:
        """The id of the series' resolved rule."""
        rules, name = self._rules, prometheus_name(series[2])
        candidates = range(0 if name else len(_PROMETHEUS_RULES), len(rules))
        matching = tuple(place for place in candidates if rules[place].match.fits(*series))
        declared, hints = declared_type(series[2]), hints_of(name or series[1])
        key = matching, declared, hints, name == "up"
        if key not in self._ids:
            self._ids[key] = len(self._resolved)
            if matching not in self._merged:
                self._merged[matching] = merge([rules[at] for at in matching], self._settings.sensitivity)
            self._resolved.append(self._merged[matching])
            self.table = np.resize(self.table, len(self._resolved))
            self.table[-1] = _table_row(self._resolved[-1], declared, hints, name == "up")
            self.has_up |= name == "up"
        return self._ids[key]


def _table_row(
    options: SeriesOptions, declared: MetricType | None, hints: Hints, is_up: bool
) -> tuple[Any, ...]:
    # A method with a fixed threshold runs as it was published: on the values as they come, and without the
    # check for stuck values unless that is asked for.
    fixed = bool(options.scorers) and all(scorer.published for scorer in (options.scorers or {}).values())
    gauge = fixed or options.limits != Bounds()  # a tank that fills towards a limit is no counter
    gauge |= declared in (MetricType.GAUGE, MetricType.QUANTILE) or options.kind not in ("auto", "level")
    is_counter = declared == MetricType.COUNTER or hints.is_counter
    gauge |= hints.is_percentage and not is_counter
    amount, share = amount_and_share(options.min_change)
    silence = options.silent_after
    if silence == "auto" and declared == MetricType.QUANTILE:
        silence = "never"
    ranks = {"warning": 0, None: 1, "critical": 2}
    thresholds = np.zeros(MOST_THRESHOLDS, _THRESHOLD)
    for at, each in enumerate(options.thresholds):
        thresholds[at] = each.sign, each.limit, each.clearing, micros(each.duration), ranks[each.severity]
    row = {
        "threshold_count": len(options.thresholds),
        "thresholds": thresholds,
        "threshold_scale": SENSITIVITIES[options.sensitivity],
        "direction": {"up": 1, "down": -1, "both": 0}[options.direction],
        "min_change": amount,
        "min_share": share,
        "min_duration": micros(options.min_duration),
        "lowest": -np.inf if options.range.min is None else options.range.min,
        "highest": np.inf if options.range.max is None else options.range.max,
        "metric_type": {True: COUNTER, False: GAUGE, "auto": GAUGE if gauge else UNDECIDED}[options.counter],
        "counter_hint": is_counter,
        "kind": AUTO if options.kind == "auto" else KINDS.index(options.kind),
        "angle_hint": hints.is_angle or options.kind == "angle",
        "is_amount": hints.is_amount,
        "is_percentage": hints.is_percentage and not is_counter,
        "is_up": is_up,
        "stuck": options.stuck and (not fixed or "stuck" in options.model_fields_set),
        "fixed_threshold": fixed,
        "silent_after": {"auto": 0, "never": NEVER}[silence] if isinstance(silence, str) else micros(silence),
    }
    return tuple(row[name] for name in RULE.names or ())
