"""How every client reaches the cluster."""

from typing import Any

from offkilter.agents.kafka.settings import ClusterSettings


def connection(settings: ClusterSettings) -> dict[str, Any]:
    """Keyword arguments for any aiokafka client."""
    return {"bootstrap_servers": settings.broker.split(","), "client_id": settings.name}
