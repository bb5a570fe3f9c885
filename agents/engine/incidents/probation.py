"""Keeps a new device's scores from making its incidents critical.

Until it has shown its routines, such as a defrost or a nightly job, the scores of those overstate them. The
more metrics it has, the surer it is that one of them is doing something for the first time.
"""

from offkilter.agents.engine.incidents.findings import Firing
from offkilter.agents.engine.state.series_store import SeriesStore
from offkilter.agents.schemas.labels import prometheus_name
from offkilter.models.options import DAY, HOUR

TARGET_AGE = DAY  # until which no score of a Prometheus target is critical: it has hundreds of metrics
# Until this age, an anomaly of a device with several metrics is critical only if it lasts or is gross.
DEVICE_AGE, LASTING, GROSS = 2 * DAY, HOUR, 20.0


def is_too_new(store: SeriesStore, finding: Firing, score: float) -> bool:
    """Whether a statistical finding must stay a warning. `score` is its incident's highest."""
    device, metric, _ = finding.subject
    metrics = store.devices.get(device, {})
    rows = list(metrics.values()) if metric is None else [metrics[metric]] if metric in metrics else []
    clocks = store.column("clock")[rows]
    if not clocks["count"].any():
        return False
    age = finding.time - int(clocks["device"]["earliest"][clocks["count"] > 0].min())
    if prometheus_name(store.at(rows[0])[2]):
        return age < TARGET_AGE
    is_certain = finding.critical or score >= GROSS or finding.time - finding.since >= LASTING
    return finding.metrics > 1 and age < DEVICE_AGE and not is_certain
