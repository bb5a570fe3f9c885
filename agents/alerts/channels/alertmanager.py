"""Prometheus Alertmanager, through its v2 API."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self
from urllib.parse import quote, urlsplit, urlunsplit

from pydantic import Field, model_validator

from offkilter.agents.alerts.channels.base import Channel, Connections
from offkilter.agents.alerts.notification import Notice, Notification
from offkilter.agents.alerts.templates import describe, facts
from offkilter.agents.outbound import require_success, web_address
from offkilter.agents.schemas.records import to_json
from offkilter.models.options import OneOrMany
from offkilter.models.secret import Secret

_FIRES_FOR = timedelta(minutes=4)
"""How long an alert fires without being sent again. It outlasts three missed refreshes."""
_HOST = re.compile(r"([A-Za-z0-9_.~:-]+@)?([\w.~-]+|\[[\w:.]+\])(:[0-9]*)?")
_STRAY_PERCENT = re.compile("%(?![0-9A-Fa-f]{2})")
_URL_PUNCTUATION = "%/?:@!$&'()*+,;="


def _label_name(name: str) -> str:
    return re.sub(r"^(?=\d|$)|[^A-Za-z0-9_]", "_", name)


def _without_credentials(url: str) -> str:
    parts = urlsplit(url)
    return parts.netloc.rpartition("@")[2] + parts.path.rstrip("/")


def _generator_url(link: str) -> str | None:
    """The link in a form that Alertmanager takes, or None if there is none. One bad link fails a whole post.

    It checks with Go's `url.ParseRequestURI`, which reads `#` straight after the host as part of the host,
    and refuses control characters, a stray `%`, and most punctuation in a host.
    """
    try:
        scheme, host, *rest = urlsplit(link)
    except ValueError:
        return None
    if not _HOST.fullmatch(host):
        return None
    path, query, fragment = (quote(_STRAY_PERCENT.sub("%25", part), safe=_URL_PUNCTUATION) for part in rest)
    return urlunsplit((scheme, host, path or "/", query, fragment))


class Alertmanager(Channel):
    """Keeps an alert firing for each open incident. Grouping and repeats are then Alertmanager's."""

    type: Literal["alertmanager"]
    url: Annotated[OneOrMany[Secret], Field(min_length=1)]
    """Every instance, not a load balancer. `https://user:password@host` gives basic authentication."""
    token: Secret | None = None
    """A bearer token."""

    @model_validator(mode="after")
    def _check_urls(self) -> Self:
        for url in self.url:
            if urlsplit(web_address(url.get_secret_value())).username and self.token:
                raise ValueError("give a token or a user in the address, not both")
        return self

    @property
    def recipients(self) -> tuple[str, ...]:
        return tuple(_without_credentials(url.get_secret_value()) for url in self.url)

    async def send(self, notification: Notification, connections: Connections) -> None:
        url = self.url[self.recipients.index(notification.recipient)].get_secret_value()
        headers = {"Content-Type": "application/json"}
        if self.token:
            headers["Authorization"] = f"Bearer {self.token.get_secret_value()}"
        body = to_json([alert for notice in notification.notices for alert in _alerts(notice, notification)])
        async with connections.session.post(
            f"{url.rstrip('/')}/api/v2/alerts", data=body, headers=headers, allow_redirects=False
        ) as reply:
            require_success(reply)


def _alerts(notice: Notice, notification: Notification) -> list[dict[str, Any]]:
    """The labels are an alert's identity, so all that can change is in the annotations."""
    anomaly, now = notice.anomaly, notification.time
    labels = {_label_name(name): value for name, value in anomaly.labels.items()} | {
        "alertname": "OffkilterIncident",
        "device": anomaly.device,
        "metric": anomaly.metric,
        "incident": anomaly.incident,
        "severity": anomaly.severity,
    }
    if notice.situation:  # its label is among the others, and its most common metric can change
        labels |= {"alertname": "OffkilterSituation", "situation": anomaly.incident}
        labels |= {"device": None, "metric": None, "incident": None}
    alert: dict[str, Any] = {
        "labels": {name: value for name, value in labels.items() if value},
        "annotations": {"summary": anomaly.summary, "description": describe(notice, now)}
        | {name: str(value) for name, value in facts(notice).items()},
        # A device's clock may run ahead, and an alert that ends before it starts is refused.
        "startsAt": min(anomaly.since, now),
        "endsAt": now if notice.event == "resolved" else now + _FIRES_FOR,
    }
    if url := notice.link and _generator_url(notice.link):
        alert["generatorURL"] = url
    if notice.event != "changed":
        return [alert]
    # The incident has turned critical, which makes a new alert, so the warning is ended.
    return [alert, alert | {"labels": alert["labels"] | {"severity": "warning"}, "endsAt": now}]
