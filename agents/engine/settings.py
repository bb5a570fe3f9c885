"""What is scored, and how."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import TZPATH, ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, model_validator

from offkilter.agents.engine.aggregation.settings import DerivedSettings
from offkilter.agents.engine.forecasts.settings import ForecastSettings
from offkilter.agents.engine.holidays import Holidays, HolidaySetting
from offkilter.agents.engine.maintenance import LearningPause
from offkilter.agents.engine.rule_checks import idle_keys
from offkilter.agents.engine.rules import Rule, Sensitivity
from offkilter.agents.memory_budget import MIB, memory_limit
from offkilter.models.errors import OffkilterError
from offkilter.models.options import Duration

RULE_KEYS = ("sensitivity", "rules")


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone such as UTC or Europe/Berlin") from None
    return _local_zone() if name == "localtime" else name


def _local_zone() -> str:
    """The name of the zone that `localtime` links to, since browsers and Polars know only that one."""
    for folder in map(Path, TZPATH):
        target = (folder / "localtime").resolve()
        if target.is_file() and target.is_relative_to(folder.resolve()):
            return target.relative_to(folder.resolve()).as_posix()
    return "localtime"


def _by_name(windows: Any) -> Any:
    return {str(window): window for window in windows} if isinstance(windows, list) else windows


class EngineSettings(DerivedSettings):
    """The part of the configuration that decides the engine's records."""

    timezone: Annotated[str, AfterValidator(_known_zone)] = "UTC"
    """The clock of daily and weekly seasons, and of times that have no offset."""
    holidays: HolidaySetting = Holidays()
    """Days on which a series may behave as on a weekend: a country such as `DE`, a list of dates, or both."""
    sensitivity: Sensitivity = "normal"
    """For series whose rules set none."""
    rules: list[Rule] = []
    """What is reported, series by series. Every rule that matches applies."""
    forecasts: ForecastSettings = ForecastSettings()
    """When forecasts are published, and what they hold."""
    windows: Annotated[
        dict[str, Annotated[Duration, Field(ge=timedelta(milliseconds=1))]],
        BeforeValidator(_by_name, json_schema_input_type=list[Duration] | dict[str, Duration]),
    ] = {"1h": timedelta(hours=1), "1d": timedelta(days=1)}
    """Spans of event time, such as `[5m, 1h]`, for each series' count, mean, standard deviation, minimum and
    maximum. Each slides by a sixth of its length. The API serves them.
    """
    max_series: PositiveInt | None = None
    """The most series of a worker or a file. By default, as many as fit in memory."""
    max_metrics: PositiveInt = 2_000
    """The most metrics of one device. Readings of further metrics are rejected."""
    forget_after: Duration = timedelta(days=45)
    """A series unseen for this long, and for ten times its cadence, is dropped and its incidents are closed.
    """

    @model_validator(mode="after")
    def _every_rule_key_has_an_effect(self) -> Self:
        if problems := list(idle_keys(self.rules)):
            raise ValueError("; ".join(problems))
        return self

    def learning_pauses(self) -> list[LearningPause]:
        """None here. The whole configuration takes them from its maintenance windows."""
        return []

    def logged(self) -> dict[str, Any]:
        """All that a reload can change in an engine. A worker writes it to the readings topic."""
        return {key: getattr(self, key) for key in RULE_KEYS}

    def with_logged(self, document: dict[str, Any]) -> Self:
        """A copy that has the JSON of another configuration's `logged` in place of its own."""
        read = EngineSettings.model_validate({key: document[key] for key in RULE_KEYS})
        return self.model_copy(update={key: getattr(read, key) for key in RULE_KEYS})

    def why_full(self) -> str:
        """Why there is no room for another series."""
        if self.max_series:
            return f"max_series is {self.max_series}"
        return f"no more fit in {memory_limit() // MIB} MiB of memory; add memory, or set max_series"

    def bundle_faults(self) -> list[str]:
        """Read the bundles that the rules name, and say why any cannot be used."""
        faults = []
        for rule in self.rules:
            for scorer in (rule.scorers or {}).values():
                try:
                    scorer.basis  # noqa: B018 - it reads the bundle
                except OffkilterError as error:
                    faults.append(str(error))
        return list(dict.fromkeys(faults))
