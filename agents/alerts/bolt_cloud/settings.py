"""The Bolt account, and the pins to read."""

from datetime import timedelta
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from offkilter.agents.outbound import PrivateUrl, Timeout
from offkilter.models.options import Duration, Options
from offkilter.models.secret import Secret


class CallRate(NamedTuple):
    """Calls in any span of `t` seconds number at most `burst + t / gap`."""

    burst: int
    gap: float


CALL_RATES = {
    "free": CallRate(6, 6.0),  # Bolt allows 20 a minute, 72 in 6 minutes, 360 in 30 and 720 in 60
    "pro": CallRate(20, 0.3),  # Bolt allows 240 a minute, 1,400 in 6 minutes and 6,600 in 30
}
_SHARE_FOR_POLLS = 0.8
"""Of the calls. The rest are for writes and retries."""


class PinPoll(Options):
    """A pin that is read over and over, and published as a series."""

    device: Annotated[str, Field(min_length=1)]
    """The module's id, such as `BOLT1234567`. It is the readings' device too."""
    pin: Annotated[str, Field(pattern=r"^(A0|[0-4])$")] = "A0"
    """`A0`, which reads 0 to 1024, or a digital pin from 0 to 4."""
    metric: str | None = None
    """The readings' metric. Without it, the pin's name."""
    labels: dict[str, str] = Field(default_factory=dict)
    """The readings' labels."""
    every: Annotated[Duration, Field(gt=timedelta(0))] = timedelta(seconds=10)
    """The time between reads."""


class BoltAccount(Options):
    """One API key. Its call budget covers every poll, write and retry."""

    api_key: Secret
    """From cloud.boltiot.com."""
    plan: Literal["free", "pro"] = "free"
    """It sets the budget. Bolt locks an account that goes over its plan for hours."""
    url: PrivateUrl = "https://cloud.boltiot.com"
    """The cloud's address."""
    timeout: Timeout = timedelta(seconds=15)
    """How long a poll waits for an answer."""
    poll: tuple[PinPoll, ...] = ()
    """The pins to read."""

    @model_validator(mode="after")
    def _polls_fit_the_plan(self) -> Self:
        asked = sum(60 / poll.every.total_seconds() for poll in self.poll)
        allowed = _SHARE_FOR_POLLS * 60 / CALL_RATES[self.plan].gap
        if round(asked, 6) > allowed:
            raise ValueError(
                f"these polls make {asked:.3g} calls a minute, and the {self.plan} plan"
                f" leaves {allowed:.3g} for them: raise `every`"
            )
        return self
