"""Series that are computed from others."""

from collections import Counter
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from offkilter.agents.engine.aggregation.formula import Expression
from offkilter.agents.engine.rules import Match
from offkilter.models.options import Duration, OneOrMany, Options
from offkilter.models.trend.options import LookBack

MAX_INPUTS = 32

Every = Literal["month", "quarter", "year"] | Annotated[Duration, Field(ge=timedelta(milliseconds=1))]


def _checked(formula: str) -> str:
    Expression(formula)
    return formula


def _switch(given: Any) -> Any:
    return {} if given is True else None if given is False else given


class Input(Options):
    """One number for each device and period, from the metrics that fit some globs."""

    sum: OneOrMany[str] = ()
    """The total of their readings, which is zero if there are none."""
    mean: OneOrMany[str] = ()
    """Instead of `sum`: their mean, which is missing if there are none."""
    without: OneOrMany[str] = ()
    """Metrics to leave out of those."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.sum) == bool(self.mean):
            raise ValueError("give either `sum` or `mean`")
        return self


class Devices(Options):
    """Globs, all of which must fit."""

    device: str = "*"
    """Such as `meter-*`."""
    labels: dict[str, str] = {}
    """A glob for each label's value."""


class _Periodic(Options):
    every: Every = timedelta(minutes=1)
    """The period that gives one value: a duration, `month`, `quarter` or `year`."""
    wait: Duration = timedelta(seconds=30)
    """How long a period stays open after its end. For history, after its first reading arrives."""


class Derived(_Periodic):
    """A metric that each device gets from its others."""

    metric: Annotated[str, Field(min_length=1)]
    """The name of the new metric."""
    formula: Annotated[str, AfterValidator(_checked)]
    """Such as `positives / tests`. A name that is not in `inputs` is the mean of the metric of that name."""
    inputs: dict[str, Input] = {}
    """What the formula's names stand for."""
    match: Devices = Devices()
    """Which devices have it."""

    @model_validator(mode="after")
    def _inputs_used(self) -> Self:
        names = Expression(self.formula).names
        if unused := sorted(set(self.inputs) - set(names)):
            raise ValueError(f"the formula does not use the input {unused[0]!r}")
        if len(names) > MAX_INPUTS:
            raise ValueError(f"a formula may have {MAX_INPUTS} inputs")
        return self


class Peers(Options):
    """When a member is `unlike_peers`."""

    n_sigma: PositiveFloat = 6.0
    """How far from the members' median is unlike them, in the spread between them."""
    periods: PositiveInt = 3
    """How many periods in a row it must be that far."""


class Against(LookBack):
    """When a member's trend is `against_group`."""

    n_sigma: PositiveFloat = 4.0
    """How many standard errors the member's slope must come to."""
    direction: Literal["up", "down", "both"] = "both"
    """Which way the member must be moving."""


class Group(_Periodic):
    """Devices that are compared with one another, and scored as a whole."""

    name: Annotated[str, Field(min_length=1, max_length=200)]
    """Of the device that stands for the whole."""
    match: Match = Match()
    """The members, and the metrics to compare. A derived metric must be named exactly, and sets `every`."""
    by: str | None = None
    """A label. There is then one group, `<name>/<value>`, for each of its values."""
    combine: Literal["pooled", "mean", "sum"] = "pooled"
    """The whole's value: from all the readings as if of one device, or the mean or sum of the members'."""
    peers: Annotated[Peers | None, BeforeValidator(_switch, json_schema_input_type=Peers | bool | None)] = (
        Peers()
    )
    """Report a member that is unlike the others. `false` turns it off."""
    against: Annotated[
        Against | None, BeforeValidator(_switch, json_schema_input_type=Against | bool | None)
    ] = None
    """Report a member whose trend is against the whole's. `true` turns it on."""


class DerivedSettings(Options):
    """The `derived` and `groups` sections of the configuration."""

    derived: list[Derived] = []
    """Metrics that are computed from others."""
    groups: list[Group] = []
    """Devices that belong together."""

    @model_validator(mode="after")
    def _check_derived_names(self) -> Self:
        metrics = [derived.metric for derived in self.derived]
        for what, names in ("derived metric", metrics), ("group", [group.name for group in self.groups]):
            if twice := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"the {what} {twice[0]!r} is given twice")
        for derived in self.derived:
            if chained := [
                name
                for name in Expression(derived.formula).names
                if name in metrics and name not in derived.inputs
            ]:
                raise ValueError(
                    f"{derived.metric!r} uses the derived metric {chained[0]!r}; write out its formula"
                )
        for group in self.groups:
            if group.match.metric in metrics and (own := group.model_fields_set & {"every", "wait"}):
                raise ValueError(
                    f"the group {group.name!r} has the `{min(own)}` of its derived metric, not its own"
                )
        return self
