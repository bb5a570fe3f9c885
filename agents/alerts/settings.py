"""The `alerts` section of the configuration: channels, routes and maintenance windows."""

import json
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Any, Self, get_args, get_origin

from pydantic import AfterValidator, Field, PlainValidator, model_validator

from offkilter.agents.alerts.bolt_cloud.settings import BoltAccount
from offkilter.agents.alerts.channels.alertmanager import Alertmanager
from offkilter.agents.alerts.channels.base import Channel, MessageChannel, Receiver
from offkilter.agents.alerts.channels.bolt import BoltPin
from offkilter.agents.alerts.channels.log import LogChannel
from offkilter.agents.alerts.channels.pagerduty import PagerDuty
from offkilter.agents.alerts.channels.slack import Slack
from offkilter.agents.alerts.channels.sms import Sms
from offkilter.agents.alerts.channels.webhook import Webhook
from offkilter.agents.alerts.routes import Grouping, Maintenance, Route
from offkilter.agents.engine.settings import EngineSettings
from offkilter.agents.kafka.settings import ClusterSettings
from offkilter.agents.outbound import describe_error, web_address
from offkilter.models.options import Duration, OneOrMany, Options
from offkilter.models.plugins import load_plugin
from offkilter.models.secret import Secret

AnyChannel = Annotated[
    Sms | Slack | PagerDuty | BoltPin | Alertmanager | Webhook | LogChannel, Field(discriminator="type")
]


def _declared_type(channel: type[Channel]) -> str | None:
    """The value of a class's `type: Literal[...]`, if it has one."""
    return next(iter(get_args(channel.model_fields["type"].annotation)), None)


BUILT_IN_CHANNELS: dict[str, type[Channel]] = {
    str(_declared_type(channel)): channel for channel in get_args(get_args(AnyChannel)[0])
}


class _PluginChannel(Options, extra="allow"):
    """A channel from another package, which defines its other options."""

    type: Annotated[str, Field(json_schema_extra={"not": {"enum": [*BUILT_IN_CHANNELS]}})]
    """An entry point in the group `offkilter.channels`, or `package.module:Class`."""


def _takes_collection(annotation: Any) -> bool:
    collection = (get_origin(annotation) or annotation) in (tuple, list, set, frozenset, dict)
    return collection or any(map(_takes_collection, get_args(annotation)))


def _decoded(given: dict[str, Any], kind: type[Channel]) -> dict[str, Any]:
    """Variables hold lists as JSON, but are read before a plugin's class says which options are lists."""
    options = dict(given)
    for name, field in kind.model_fields.items():
        value = given.get(name)
        if isinstance(value, str) and value.startswith(("[", "{")) and _takes_collection(field.annotation):
            with suppress(ValueError):
                options[name] = json.loads(value)
    return options


def _load_channel(given: Any) -> Channel:
    if isinstance(given, Channel):
        return given
    if not (isinstance(given, dict) and isinstance(name := given.get("type"), str)):
        raise ValueError(f"a channel needs a `type`, such as {', '.join(BUILT_IN_CHANNELS)}")
    base: Any = MessageChannel
    kind = BUILT_IN_CHANNELS.get(name) or load_plugin("channel", name, base, BUILT_IN_CHANNELS)
    try:
        channel = kind.model_validate(_decoded(given, kind) | {"type": _declared_type(kind) or name})
        recipients = channel.recipients
    except ValueError:
        raise
    except Exception as error:  # from a plugin's code; the error's text may quote a secret
        raise ValueError(f"the channel {name} raised {describe_error(error)}") from None
    if isinstance(recipients, str) or not (recipients and all(isinstance(each, str) for each in recipients)):
        raise ValueError(f"the `recipients` of the channel {name} must be a tuple of one or more strings")
    return channel


_ConfiguredChannel = Annotated[
    AnyChannel | Channel,  # pydantic-settings looks here to learn which variables hold lists
    PlainValidator(_load_channel, json_schema_input_type=AnyChannel | _PluginChannel),
]

_AT_ONCE = Grouping(wait=timedelta(0), interval=timedelta(0))


class Inbound(Options):
    """Takes Alertmanager's webhook, and passes each post on as a text."""

    token: Secret
    """What Alertmanager must send as its bearer token."""
    to: Annotated[OneOrMany[str], Field(min_length=1)]
    """The channels that posts go to. Unless a route names them, they get nothing else."""


class Alerts(Options):
    """Where incidents go. With no channel, they are logged."""

    channels: dict[str, _ConfiguredChannel] = Field(default_factory=dict)
    """By a name of your choice."""
    routes: tuple[Route, ...] = ()
    """Without any, every channel gets every incident, and SMS and PagerDuty the critical ones."""
    maintenance: tuple[Maintenance, ...] = ()
    """Times when incidents are expected."""
    max_age: Duration = timedelta(hours=1)
    """A record whose event time is older than this comes from a backlog, and pages nobody."""
    link: Annotated[str, AfterValidator(web_address)] | None = None
    """An address for messages to end with. `{device}`, `{metric}` and `{incident}` are filled in."""
    inbound: Inbound | None = None
    """Lets Alertmanager send SMS."""

    @model_validator(mode="after")
    def _check_channel_names(self) -> Self:
        relayed = self.inbound.to if self.inbound else ()
        routed = {name for route in self.routes for name in route.to}
        known = self.channels_in_use
        if unknown := sorted(routed.union(relayed) - set(known)):
            raise ValueError(f"there is no channel {unknown[0]!r}; the channels are {', '.join(known)}")
        if unfit := [name for name in relayed if not known[name].takes_texts]:
            raise ValueError(f"inbound posts cannot go to {unfit[0]!r}, which takes no text")
        if self.routes and (idle := sorted(set(known) - routed.union(relayed))):
            raise ValueError(f"no route goes to the channel {idle[0]!r}, so it would never be sent anything")
        pins = [each.recipients for each in known.values() if isinstance(each, BoltPin)]
        if len(set(pins)) < len(pins):
            raise ValueError("two channels drive the same Bolt pin: use one, with two routes")
        return self

    @property
    def channels_in_use(self) -> dict[str, Channel]:
        return self.channels or {"log": LogChannel(type="log")}

    @property
    def receivers(self) -> list[Receiver]:
        return [
            Receiver(name, channel, recipient)
            for name, channel in self.channels_in_use.items()
            for recipient in dict.fromkeys(channel.recipients)
        ]

    @property
    def routing_labels(self) -> set[str]:
        """The names that routes and maintenance windows match labels or group by."""
        matches = [each.match for each in self.routes] + [each.match for each in self.maintenance]
        grouped = {name for route in self.routes for name in route.group.by}
        return grouped.union(*(match.labels for match in matches))

    def routes_to(self, name: str) -> list[Route]:
        if self.routes or (self.inbound and name in self.inbound.to):
            return [route for route in self.routes if name in route.to]
        return [Route(to=(name,), group=_AT_ONCE if self.channels_in_use[name].type == "log" else Grouping())]


class AlertSettings(EngineSettings, ClusterSettings):
    """The part of the configuration that the alert agent reads."""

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
