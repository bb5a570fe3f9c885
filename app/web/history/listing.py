"""Lists of incidents, for the API and the `incidents` command."""

import contextlib
import re
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

import msgspec
from pydantic import BeforeValidator, Field, model_validator

from offkilter.agents.schemas.records import Anomaly, Severity
from offkilter.agents.schemas.situations import Situation
from offkilter.app.incident_summary import IncidentSummary, summarise
from offkilter.app.web.controls import Text
from offkilter.app.web.cursors import read_cursor, write_cursor
from offkilter.app.web.history.follower import Follower
from offkilter.app.web.history.incident_index import IncidentIndex, Overview, Position
from offkilter.app.web.history.situation_index import SituationIndex
from offkilter.app.web.incident_filter import IncidentFilter
from offkilter.app.web.queries import IncidentRank, Query, incident_rank
from offkilter.app.web.throttle import Throttle
from offkilter.app.web.topic_reader import NotFoundError, check_id, only_one
from offkilter.app.web.worker_group import WorkerGroup
from offkilter.models.errors import OffkilterError
from offkilter.models.options import Options, parse_duration

_LONGEST_AGO = timedelta(days=36500)


def _time_or_age(given: Any) -> datetime | timedelta:
    with contextlib.suppress(ValueError, OverflowError):
        if isinstance(age := parse_duration(given), timedelta) and age < _LONGEST_AGO:
            return age
    with contextlib.suppress(ValueError):
        # An unescaped + in an address arrives as a space.
        if 1000 < (moment := datetime.fromisoformat(re.sub(r"(T\S+) ", r"\1+", given))).year < 9000:
            return moment
    raise ValueError("expected a time such as '2027-03-01 08:00', or how long ago, such as 7d")


Moment = Annotated[datetime | timedelta, BeforeValidator(_time_or_age)]


class IncidentParameters(Options):
    """The parameters of `GET /api/incidents`."""

    status: Literal["open", "closed", "all"] | None = None
    """Without it, `open`; or `all` if the past is asked about."""
    since: Moment | None = None
    until: Moment | None = None
    severity: Severity | None = None
    kind: Annotated[list[Text], Field(max_length=50)] = []
    device: Text | None = None
    metric: Text | None = None
    label: Annotated[list[Text], Field(max_length=50)] = []
    """Each is NAME=VALUE."""
    q: Annotated[str, Field(max_length=1000)] = ""
    part_of: Text | None = None
    situation: Text | None = None
    members: bool = False
    cursor: Annotated[str, Field(max_length=1000)] | None = None
    limit: Annotated[int, Field(ge=1, le=1000)] = 100

    @model_validator(mode="after")
    def _check_labels(self) -> Self:
        if not all("=" in each for each in self.label):
            raise ValueError("a label is given as NAME=VALUE")
        if len({each.partition("=")[0] for each in self.label}) < len(set(self.label)):
            raise ValueError("a label is given twice, and no series can have two values of it")
        return self

    def to_filter(self, timezone: str) -> IncidentFilter:
        def resolve(moment: datetime | timedelta | None) -> datetime | None:
            if isinstance(moment, timedelta):
                return datetime.now(UTC) - moment
            return moment and moment.replace(tzinfo=moment.tzinfo or ZoneInfo(timezone)).astimezone(UTC)

        since, until = resolve(self.since), resolve(self.until)
        if since and until and since > until:
            raise OffkilterError("`since` is later than `until`")
        return IncidentFilter(
            status=self.status or ("all" if since or until or self.part_of or self.situation else "open"),
            since=since,
            until=until,
            severity=self.severity,
            kinds=[kind for each in self.kind for kind in each.split(",")],
            device=self.device,
            metric=self.metric,
            labels=dict(each.split("=", 1) for each in self.label),
            words=list(set(self.q.casefold().split())),
            part_of=self.part_of,
            # A leader has only its own metric and kind, so it cannot stand for members that have others.
            members=bool(self.members or self.metric or self.kind or self.part_of or self.situation),
        )


class IncidentPage(msgspec.Struct):
    """One page of a list of incidents."""

    incidents: list[IncidentSummary]
    total: int
    next_cursor: str | None
    missing_partitions: list[int] = []
    indexed: float = 1
    """The share of the anomalies topic that the list covers. It is below 1 only while the index is built."""


class History:
    """Open incidents come from the workers, and all others from an index of the anomalies topic.

    A call waits `patience` seconds for an index to catch up with its topic, or with None, until it has.
    """

    def __init__(
        self, workers: WorkerGroup, timezone: str, throttle: Throttle, patience: float | None
    ) -> None:
        self._workers, self._timezone, self._patience = workers, timezone, patience
        self._incidents, self._situations = IncidentIndex(throttle), SituationIndex()
        self._incident_follower = Follower(workers.topic_reader, "anomalies", self._incidents)
        self._situation_follower = Follower(workers.topic_reader, "situations", self._situations)

    async def page(self, parameters: IncidentParameters) -> IncidentPage:
        wanted = await self._filter(parameters)
        page = await (self._open if wanted.status == "open" else self._past)(wanted, parameters)
        page.incidents = [self.with_controls(each) for each in page.incidents]
        return page

    async def overview(self, parameters: IncidentParameters) -> tuple[Overview, float]:
        """With the share of the topic that it covers."""
        wanted = msgspec.structs.replace(await self._filter(parameters), status=parameters.status or "all")
        indexed = await self._incident_follower.catch_up(self._patience)
        return await self._incidents.overview(wanted, self._timezone), indexed

    async def records(self, prefix: str) -> list[Anomaly]:
        """The records of the incident whose id starts with `prefix`."""
        prefix = check_id(prefix)
        if await self._incident_follower.catch_up(self._patience) < 1:
            return await self._workers.topic_reader.incident(prefix)
        return only_one(prefix, await self._incidents.records_by_prefix(prefix))

    async def situations(self) -> list[Situation]:
        """The open ones first, and then the newest."""
        await self._situation_follower.catch_up(None)
        latest = self._situations.latest.values()
        return sorted(latest, key=lambda each: (each.status != "closed", each.since), reverse=True)

    async def situation(self, prefix: str) -> Situation:
        prefix = check_id(prefix)
        if found := [each for each in await self.situations() if each.situation.startswith(prefix)]:
            return found[0]
        raise NotFoundError(f"no situation has the id {prefix[:40]}")

    def with_controls(self, incident: IncidentSummary) -> IncidentSummary:
        """Fills in the silence and the verdict that apply to it."""
        controls, now = self._workers.controls, datetime.now(UTC)
        incident.silenced_until = controls.silenced_until(
            incident.device, incident.metric, incident.labels, now
        )
        incident.verdict = controls.verdict_in_force(incident)
        if incident.verdict and (control := controls.verdict(incident.incident)):
            incident.verdict_author, incident.verdict_comment = control.author, control.comment
        return incident

    async def close(self) -> None:
        await self._incident_follower.close()
        await self._situation_follower.close()
        await self._incidents.database.close()

    async def _filter(self, parameters: IncidentParameters) -> IncidentFilter:
        ids = (await self.situation(parameters.situation)).incidents if parameters.situation else None
        return msgspec.structs.replace(parameters.to_filter(self._timezone), ids=ids)

    async def _open(self, wanted: IncidentFilter, parameters: IncidentParameters) -> IncidentPage:
        after = read_cursor(parameters.cursor, IncidentRank)
        query = Query(about="incidents", filter=wanted, after_incident=after, limit=parameters.limit)
        # Workers of release 0.1.0 know no `filter`, but do know these two.
        query.device, query.metric = wanted.device, wanted.metric
        found, missing = await self._workers.ask(query)
        # A worker keeps only an incident's latest record, and an earlier one may be worse.
        latest = {each.incident: each.seq for each in found.incidents}
        if latest and self._patience is not None:
            await self._incident_follower.catch_up(self._patience / 4)
        earlier = [
            each for each in await self._incidents.records(list(latest)) if each.seq < latest[each.incident]
        ]
        incidents = {each.incident: each for each in summarise(found.incidents + earlier)}
        more = found.incidents and found.total - found.passed > len(found.incidents)
        cursor = write_cursor(incident_rank(found.incidents[-1])) if more else None
        return IncidentPage([incidents[each] for each in latest], found.total, cursor, missing)

    async def _past(self, wanted: IncidentFilter, parameters: IncidentParameters) -> IncidentPage:
        after = read_cursor(parameters.cursor, Position)
        indexed = await self._incident_follower.catch_up(self._patience)
        records, following, total = await self._incidents.page(wanted, after, parameters.limit)
        incidents = sorted(summarise(records), key=lambda each: (each.since, each.incident), reverse=True)
        return IncidentPage(incidents, total, following and write_cursor(following), indexed=indexed)
