"""The connection options of every Kafka client, and the diagnosis of a connection that fails."""

import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection, collect_hosts, create_conn
from aiokafka.protocol.metadata import MetadataRequest

from offkilter.agents.kafka.credentials import AwsIam, OAuth, Password, Security, Tls
from offkilter.agents.kafka.msk import MskTokenProvider
from offkilter.agents.kafka.oauth import OAuthTokenProvider
from offkilter.agents.kafka.sasl_session import ExpiringConnection
from offkilter.agents.kafka.settings import EMBEDDED, ClusterSettings
from offkilter.agents.kafka.wire import use_connections
from offkilter.models.errors import OffkilterError

_TIMEOUT_MS = 15_000
_LOGIN_REFUSED = (
    errors.SaslAuthenticationFailed,
    errors.AuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)

use_connections(ExpiringConnection)


class UnreachableError(OffkilterError):
    """No broker answers, but one may later."""


def connection(settings: ClusterSettings) -> dict[str, Any]:
    """Keyword arguments for any aiokafka client."""
    addresses = settings.broker.split(",")
    return {"bootstrap_servers": addresses, "client_id": settings.name, **_secured(settings.security)}


def _secured(security: Security) -> dict[str, Any]:
    tls, sasl = security.tls, security.sasl
    options: dict[str, Any] = {
        "security_protocol": f"{'SASL_' if sasl else ''}{'SSL' if tls else 'PLAINTEXT'}"
    }
    if tls:
        options["ssl_context"] = tls.context() if isinstance(tls, Tls) else ssl.create_default_context()
    if sasl:
        options["sasl_mechanism"] = sasl.mechanism
    if isinstance(sasl, Password):
        options["sasl_plain_username"] = sasl.username
        options["sasl_plain_password"] = sasl.password.get_secret_value()
    if isinstance(sasl, OAuth):
        options["sasl_oauth_token_provider"] = OAuthTokenProvider(sasl)
    if isinstance(sasl, AwsIam):
        options["sasl_mechanism"] = "OAUTHBEARER"
        options["sasl_oauth_token_provider"] = MskTokenProvider(sasl.region)
    return options


@asynccontextmanager
async def any_broker(settings: ClusterSettings) -> AsyncIterator[AIOKafkaConnection]:
    """A working connection to one broker. Unlike aiokafka's clients, it names the cause of a failure."""
    if settings.broker == EMBEDDED:
        raise OffkilterError("the embedded broker exists only inside a worker; give --broker HOST:PORT")
    options = {"client_id": settings.name, "request_timeout_ms": _TIMEOUT_MS, **_secured(settings.security)}
    for host, port, _ in collect_hosts(settings.broker):
        try:
            broker = await create_conn(host, port, **options)
            if (await broker.send(MetadataRequest([]))).brokers:
                break
            broker.close()
            if isinstance(settings.security.sasl, OAuth | AwsIam):  # aiokafka takes a refusal for a success
                raise errors.AuthenticationFailedError("the token was refused")
            cause = "it names no broker, as a listener does that is starting or wants SASL"
        except ssl.SSLCertVerificationError as error:
            raise OffkilterError(
                f"the certificate of {host}:{port} is not trusted: {error.verify_message.rstrip('.')};"
                " see `security.tls.ca`"
            ) from None
        except _LOGIN_REFUSED as error:
            raise OffkilterError(
                f"cannot log in to {host}:{port}: {_words(error) or error.message}"
            ) from None
        except (OSError, errors.KafkaError, ValueError) as error:
            cause = _cause(error, settings.security)
    else:
        raise UnreachableError(f"no Kafka broker answers at {settings.broker}: {cause}")
    try:
        yield broker
    finally:
        broker.close()


def _words(error: BaseException) -> str:
    return next((each for each in error.args if isinstance(each, str)), "")


def _cause(error: BaseException, security: Security) -> str:
    if isinstance(error, TimeoutError):
        return f"no answer in {_TIMEOUT_MS // 1000} s"
    if (
        isinstance(error, OSError)
        and error.errno
        and not isinstance(error, ssl.SSLError | ConnectionResetError)
    ):
        return os.strerror(error.errno) if error.errno > 0 else "the host was not found"
    if _words(error).startswith("no token"):
        return _words(error)
    guesses = [
        "does not speak TLS, or wants a client certificate that it trusts" if security.tls else "wants TLS",
        *([] if security.sasl else ["wants SASL"]),
    ]
    return f"it hung up, as a listener does that {', or '.join(guesses)}"
