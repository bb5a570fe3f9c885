"""`replay --summary`: the series with the most incidents."""

from collections import Counter, defaultdict

import msgspec

from offkilter.app.cli.printing import counted, print_table
from offkilter.app.dry_run.notifications import DryRun


class SeriesNoise(msgspec.Struct):
    """One series' incidents in a replay. A metric of None is the device as a whole."""

    device: str
    metric: str | None
    incidents: int = 0
    critical: int = 0
    messages: int = 0
    """Those that told of any of its incidents."""
    kinds: dict[str, int] = {}
    """Its incidents by their last kind, the most common first."""


def noisiest(run: DryRun) -> list[SeriesNoise]:
    latest = {record.incident: record for record in run.anomalies}
    noise: dict[tuple[str, str | None], SeriesNoise] = {}
    kinds: dict[tuple[str, str | None], Counter[str]] = defaultdict(Counter)
    for record in latest.values():
        series = noise.setdefault((record.device, record.metric), SeriesNoise(record.device, record.metric))
        series.incidents += 1
        series.critical += record.severity == "critical"
        kinds[record.device, record.metric][record.kind] += 1
    for message in run.messages:
        for key in {(latest[id].device, latest[id].metric) for id in message.incidents}:
            noise[key].messages += 1
    for key, series in noise.items():
        series.kinds = dict(kinds[key].most_common())
    return sorted(
        noise.values(), key=lambda each: (-each.incidents, -each.messages, each.device, each.metric or "")
    )


def print_noisiest(run: DryRun) -> None:
    ranked = noisiest(run)
    rows = [
        (
            each.device,
            each.metric or "(whole device)",
            *map(str, (each.incidents, each.critical, each.messages)),
            ", ".join(f"{count} {kind}" for kind, count in each.kinds.items()),
        )
        for each in ranked
    ]
    if rows:
        print_table(("Device", "Metric", "Incidents", "Critical", "Messages", "Kinds"), rows)
    incidents = counted(sum(each.incidents for each in ranked), "incident")
    situations = counted(len({each.situation for each in run.situations}), "situation")
    messages = counted(len(run.messages), "message")
    print(f"{incidents} on {len(ranked):,} series gave {situations} and {messages}.")
