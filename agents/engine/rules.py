"""The `rules` of the configuration: which series they match, and the options that they set."""

from collections.abc import Sequence
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

import msgspec
from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from offkilter.agents.schemas.labels import TARGET_LABELS
from offkilter.agents.schemas.readings import Labels, Series
from offkilter.agents.schemas.records import Direction, Severity
from offkilter.models.human_readable import span
from offkilter.models.options import Change, Duration, Options, micros
from offkilter.models.scorers import Scorers

Sensitivity = Literal["low", "normal", "high"]

MOST_THRESHOLDS = 8  # of one series; the size of their state depends on it


class Match(Options):
    """Globs, all of which must fit."""

    device: str = "*"
    """Such as `pump-*`."""
    metric: str = "*"
    """Such as `temp*`."""
    labels: dict[str, str] = {}
    """A glob for each label's value. A series without the label does not fit."""

    def fits(self, device: str, metric: str | None, labels: Labels) -> bool:
        """A device as a whole has no metric, which only `*` fits.

        The metric of a Prometheus target also fits by its name alone, without the labels in braces.
        """
        own = dict(labels)
        names = [metric or ""]
        if metric and not own.keys().isdisjoint(TARGET_LABELS):
            names.append(metric.partition("{")[0])
        return (
            fnmatchcase(device, self.device)
            and any(fnmatchcase(name, self.metric) for name in names)
            and all(name in own and fnmatchcase(own[name], glob) for name, glob in self.labels.items())
        )


class Bounds(Options):
    """A least and a greatest value, either of which may be left out."""

    min: float | None = None
    """The least value."""
    max: float | None = None
    """The greatest value."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError("min must be less than max")
        return self


class Threshold(Options):
    """A fixed limit, and how long the value may be beyond it."""

    model_config = ConfigDict(serialize_by_alias=True)

    above: float | None = None
    """The limit. A value equal to it is not beyond it."""
    below: float | None = None
    """Instead of `above`."""
    duration: Duration = Field(timedelta(0), alias="for")
    """How long the value must stay beyond the limit. One reading that is not starts the count again."""
    clear: float | None = None
    """The incident closes at the first reading that is back at this value. By default, the limit."""
    severity: Severity | None = None
    """By default, what the rules' `severity` gives the kind `threshold`, or else `warning`."""

    @model_validator(mode="after")
    def _one_side(self) -> Self:
        if (self.above is None) == (self.below is None):
            raise ValueError("a threshold needs either `above` or `below`; for both, list two thresholds")
        if self.clear is not None and self.sign * (self.clear - self.limit) > 0:
            side = "above `above`" if self.sign > 0 else "below `below`"
            raise ValueError(f"`clear` is where the incident closes, so it cannot be {side}")
        return self

    @property
    def sign(self) -> int:
        return 1 if self.above is not None else -1

    @property
    def limit(self) -> float:
        return self.above if self.above is not None else self.below or 0.0

    @property
    def clearing(self) -> float:
        return self.limit if self.clear is None else self.clear

    def describe(self) -> str:
        lasting = f" for {span(micros(self.duration), 1)}" if self.duration else ""
        return f"{'above' if self.sign > 0 else 'below'} {self.limit:.15g}{lasting}"


ANY_KIND = "*"


def _by_kind(given: object) -> object:
    return {ANY_KIND: given} if isinstance(given, str) else given


class SeriesOptions(Options):
    """How a series is treated."""

    ignore: bool = False
    """Drop its readings. They do not count towards `max_series`."""
    scorers: Scorers | None = None
    """A list of names, or each name with its options. Without it, the default scorers."""
    sensitivity: Sensitivity = "normal"
    """`low` multiplies calibrated limits by 1.3, and `high` by 0.8. By default, the top-level key."""
    direction: Literal["up", "down", "both"] = "both"
    """Which way a value must be off to open an incident. With `up`, a value that dips and then comes back
    opens none.
    """
    min_change: Change = 0.0
    """The least distance from the expected value: a number, or a share of that value such as `5%`."""
    min_duration: Duration = timedelta(0)
    """How long the value must stay off before the incident opens."""
    range: Bounds = Bounds()
    """What the sensor can report. A reading outside is `out_of_range`, and is not learnt."""
    limits: Bounds = Bounds()
    """A `breach` warns before one of these is crossed."""
    thresholds: Annotated[tuple[Threshold, ...], Field(max_length=MOST_THRESHOLDS)] = ()
    """Up to eight fixed limits, such as `{above: -15, for: 10m}`. They need no warm-up."""
    severity: Annotated[
        dict[str, Severity], BeforeValidator(_by_kind, json_schema_input_type=Severity | dict[str, Severity])
    ] = {}
    """The severity of its incidents, whatever their scores: one for all, or by kind."""
    counter: bool | Literal["auto"] = "auto"
    """`true` scores the rise per second, and `false` the value. A series with `limits` is not a counter
    unless this says so.
    """
    kind: Literal["auto", "level", "states", "bounded", "sawtooth", "angle"] = "auto"
    """What kind of signal it is. `auto` learns it."""
    stuck: bool = True
    """Report a value that has frozen, and a state or a rest that lasts too long."""
    silent_after: Literal["auto", "never"] | Duration = "auto"
    """How long without a reading is `silent`. `auto` learns it for sensors that report regularly, and allows
    for a device that uploads in batches.
    """


class Rule(SeriesOptions):
    """Of the rules that match a series, the last to give a key decides it."""

    match: Match = Match()
    """The series that the rule applies to. Without it, all."""


def merge(rules: Sequence[Rule], sensitivity: Sensitivity = "normal") -> SeriesOptions:
    """The options of a series that these rules match."""
    given = {name: getattr(rule, name) for rule in rules for name in rule.model_fields_set - {"match"}}
    return SeriesOptions.model_construct(**{"sensitivity": sensitivity, **given})


def severity_of(rules: Sequence[Rule], subject: tuple[str, str | None, Labels], kind: str) -> Severity | None:
    """What the last rule that covers this kind of incident gives it, if any does."""
    for rule in reversed(rules):
        if (given := rule.severity.get(kind) or rule.severity.get(ANY_KIND)) and rule.match.fits(*subject):
            return given
    return None


class Line(msgspec.Struct, frozen=True):
    """A fixed value from a series' rules, for a chart to draw."""

    source: Literal["threshold", "limit", "range"]
    direction: Direction
    value: float
    label: str


def lines_of(rules: Sequence[Rule], series: Series) -> list[Line]:
    options = merge([rule for rule in rules if rule.match.fits(*series)])
    lines = [
        Line("threshold", "up" if each.sign > 0 else "down", each.limit, each.describe())
        for each in options.thresholds
    ]
    named: dict[Literal["limit", "range"], Bounds] = {"limit": options.limits, "range": options.range}
    for source, bounds in named.items():
        if bounds.max is not None:
            lines.append(Line(source, "up", bounds.max, f"{source} max {bounds.max:.15g}"))
        if bounds.min is not None:
            lines.append(Line(source, "down", bounds.min, f"{source} min {bounds.min:.15g}"))
    return lines
