"""The output of `offkilter incidents`."""

import csv
import sys
from collections.abc import Callable
from datetime import datetime
from typing import Any

from pydantic import ValidationError

from offkilter.agents.schemas.records import to_json
from offkilter.app.cli.printing import printable
from offkilter.app.cli.worker_requests import local_time, with_workers
from offkilter.app.incident_summary import IncidentSummary, summarise
from offkilter.app.settings import Settings, explain
from offkilter.app.web.history.listing import History, IncidentPage, IncidentParameters
from offkilter.app.web.throttle import Throttle
from offkilter.app.web.worker_group import WorkerGroup
from offkilter.models.errors import OffkilterError

_PAGE = 1000
_SHORT_ID = 8
_COLUMNS = (
    *("incident", "status", "severity", "kind", "device", "metric", "labels", "since", "ended"),
    *("value", "lower", "upper", "score", "peak", "reason", "verdict", "part_of", "summary"),
)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def print_incidents(settings: Settings, given: dict[str, Any], limit: int | None, form: str) -> None:
    """`given` are the parameters of `GET /api/incidents`. All pages are printed, up to `limit` incidents.

    A plain list with no filter starts with the open situations.
    """
    try:
        parameters = IncidentParameters(**given)
    except ValidationError as error:
        raise OffkilterError(explain(error)) from None
    status = parameters.to_filter(settings.timezone).status

    async def work(workers: WorkerGroup) -> tuple[IncidentPage, int]:
        history = History(workers, settings.timezone, Throttle(), patience=None)
        show, listed, cursor = _printer(settings, form), 0, parameters.cursor
        try:
            if form == "text" and not parameters.model_dump(exclude_defaults=True):
                for situation in await history.situations():
                    if situation.status != "closed":
                        show(*summarise([situation.as_anomaly()]))
            while True:
                size = _PAGE if limit is None else min(_PAGE, limit - listed)
                page = await history.page(parameters.model_copy(update={"cursor": cursor, "limit": size}))
                for incident in page.incidents:
                    show(incident)
                listed, cursor = listed + len(page.incidents), page.next_cursor
                if cursor is None or listed == limit or page.missing_partitions:
                    return page, listed
        finally:
            await history.close()

    page, listed = with_workers(settings, work, timed=status == "open")
    if missing := page.missing_partitions:
        raise OffkilterError(f"no worker answers for {len(missing)} partitions, so incidents may be missing")
    more = f", of which {listed:,} are listed; for the next, add --cursor {page.next_cursor}"
    print(
        f"{page.total:,} {'in all' if status == 'all' else status}{more if page.next_cursor else '.'}",
        file=sys.stderr,
    )


def _printer(settings: Settings, form: str) -> Callable[[IncidentSummary], object]:
    if form == "json":
        return lambda incident: print(to_json(incident).decode())
    if form == "csv":
        writer = csv.writer(sys.stdout)
        writer.writerow(_COLUMNS)
        return lambda incident: writer.writerow([_cell(getattr(incident, name)) for name in _COLUMNS])
    return lambda incident: print(_line(settings, incident))


def _line(settings: Settings, incident: IncidentSummary) -> str:
    ended = f" (closed {local_time(settings, incident.ended)})" if incident.ended else ""
    head = f"{incident.incident[:_SHORT_ID]}  {incident.severity:8}  {local_time(settings, incident.since)}"
    mark = "situation: " if incident.kind == "situation" else ""
    return printable(f"{head}  {mark}{incident.summary}{ended}")


def _cell(value: object) -> object:
    """Names come from outside. An apostrophe keeps a spreadsheet from running one as a formula."""
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, dict):
        return to_json(value).decode()
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
