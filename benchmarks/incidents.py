"""The sample incident that the benchmarks of alerts and history use."""

from datetime import datetime
from typing import Any

from msgspec.structs import replace

from offkilter.agents.schemas.records import Anomaly, identify


def opened(device: str, since: datetime, labels: dict[str, str], **changes: Any) -> Anomaly:
    """The first record of a critical spike. `changes` replace its fields."""
    incident = identify(device, since.isoformat())
    record = Anomaly(
        id=identify(incident, 0),
        incident=incident,
        seq=0,
        status="open",
        device=device,
        metric="temp",
        labels=labels,
        time=since,
        since=since,
        kind="spike",
        direction="up",
        severity="critical",
        value=83.4,
        lower=58.6,
        upper=66.3,
        score=4.0,
        summary=f"{device} temp is 83.4, expected 58.6 to 66.3",
    )
    return replace(record, **changes)


def closed(first: Anomaly, time: datetime) -> Anomaly:
    """The record that ends the incident which `first` opened."""
    return replace(
        first, id=identify(first.incident, 1), seq=1, status="closed", time=time, reason="recovered"
    )
