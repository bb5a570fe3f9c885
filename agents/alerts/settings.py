"""Who is told of incidents, and how."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from offkilter.agents.alerts.bolt.settings import BoltAccount
from offkilter.agents.alerts.channels.alertmanager import Alertmanager
from offkilter.agents.alerts.channels.bolt import BoltPin
from offkilter.agents.alerts.channels.log import Log
from offkilter.agents.alerts.channels.sms import Sms
from offkilter.agents.alerts.channels.webhook import Webhook
from offkilter.agents.alerts.routes import Grouping, Maintenance, Route
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.outbound import web_address
from offkilter.agents.several import Several
from offkilter.models.options import Duration, Options
from offkilter.models.secret import Secret

AnyChannel = Annotated[Sms | BoltPin | Alertmanager | Webhook | Log, Field(discriminator="type")]

_AT_ONCE = Grouping(wait=timedelta(0), interval=timedelta(0))


class Inbound(Options):
    """Takes Alertmanager's webhook, and passes each post on as a text."""

    token: Secret
    """What Alertmanager must send as its bearer token."""
    to: Annotated[Several[str], Field(min_length=1)]
    """The channels that posts go to. Unless a route names them, they get nothing else."""


class Alerts(Options):
    """Where incidents go. With no channel, they are logged."""

    channels: dict[str, AnyChannel] = Field(default_factory=dict)
    """By a name of your choice."""
    routes: tuple[Route, ...] = ()
    """Without any, every channel gets every incident, and SMS channels the critical ones."""
    maintenance: tuple[Maintenance, ...] = ()
    """Times when incidents are expected."""
    max_age: Duration = timedelta(hours=1)
    """A record whose event time is older than this comes from a backlog, and pages nobody."""
    link: Annotated[str, AfterValidator(web_address)] | None = None
    """An address for messages to end with. `{device}`, `{metric}` and `{incident}` are filled in."""
    inbound: Inbound | None = None
    """Lets Alertmanager send SMS."""

    @model_validator(mode="after")
    def _connected(self) -> Self:
        relayed = self.inbound.to if self.inbound else ()
        routed = {name for route in self.routes for name in route.to}
        known = self.channels_in_use
        if unknown := sorted(routed.union(relayed) - set(known)):
            raise ValueError(f"there is no channel {unknown[0]!r}; the channels are {', '.join(known)}")
        if unfit := [name for name in relayed if known[name].lane != "mailbox"]:
            raise ValueError(f"inbound posts cannot go to {unfit[0]!r}, which takes no text")
        if self.routes and (idle := sorted(set(known) - routed.union(relayed))):
            raise ValueError(f"no route goes to the channel {idle[0]!r}, so it would never be told anything")
        pins = [each.recipients for each in known.values() if isinstance(each, BoltPin)]
        if len(set(pins)) < len(pins):
            raise ValueError("two channels drive the same Bolt pin: use one, with two routes")
        return self

    @property
    def channels_in_use(self) -> dict[str, AnyChannel]:
        return self.channels or {"log": Log(type="log")}

    def routes_to(self, name: str) -> list[Route]:
        if self.routes or (self.inbound and name in self.inbound.to):
            return [route for route in self.routes if name in route.to]
        return [Route(to=(name,), group=_AT_ONCE if self.channels_in_use[name].type == "log" else Grouping())]


class AlertSettings(EngineSettings, ClusterSettings):
    alerts: Alerts = Alerts()
    """Where incidents go."""
    bolt: BoltAccount | None = None
    """The Bolt account, for LEDs and for pins to read."""

    @model_validator(mode="after")
    def _bolt_is_usable(self) -> Self:
        if not self.bolt and any(isinstance(each, BoltPin) for each in self.alerts.channels.values()):
            raise ValueError("a Bolt channel needs `bolt.api_key`, or OFFKILTER_BOLT__API_KEY")
        if self.bolt and self.bolt.poll and not self.native_topic:
            raise ValueError("`bolt.poll` needs a source with a `topic` in the native format, to publish to")
        return self

    @property
    def polled_topic(self) -> str | None:
        return self.native_topic if self.bolt and self.bolt.poll else None
