"""OpenTelemetry metrics, as the Collector's Kafka exporter writes them."""

from abc import abstractmethod
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, Literal

from offkilter.agents.formats.otlp_json import parse_request
from offkilter.agents.formats.rows import Rows
from offkilter.agents.formats.tags import Tagged

_NO_RECORDED_VALUE = 1  # a bit of a point's flags


class _Otlp(Tagged):
    """The tags are the attributes of the resource and of the point. A histogram gives its count and sum."""

    @abstractmethod
    def request(self, body: bytes) -> Any:
        """An `ExportMetricsServiceRequest`."""

    def parse(self, body: bytes, rows: Rows) -> None:
        resources = self.request(body).resource_metrics
        if not resources:
            raise ValueError("it has no resource metrics")
        for resource in resources[:]:  # a protobuf list is sliced much faster than it is iterated over
            shared = _tags(resource.resource.attributes[:])
            for scope in resource.scope_metrics[:]:
                for metric in scope.metrics[:]:
                    self._add(metric, shared, rows)

    def _add(self, metric: Any, shared: dict[str, str], rows: Rows) -> None:
        kind, name = metric.WhichOneof("data"), metric.name
        if not kind or not name:
            raise ValueError("a metric has no name or no data; logs and traces are not read")
        for point in getattr(metric, kind).data_points[:]:
            if point.flags & _NO_RECORDED_VALUE:
                continue
            tags = shared
            if own := point.attributes[:]:
                tags = _tags(own)
                for tag, value in shared.items():
                    if tags.setdefault(tag, value) != value:
                        tags[f"resource.{tag}"] = value
            time = float(point.time_unix_nano) or None
            if kind not in ("gauge", "sum"):
                rows.add(self.series(tags, name, ("count", "sum")), (float(point.count), point.sum), time)
            elif which := point.WhichOneof("value"):
                rows.add(self.series(tags, name), (float(getattr(point, which)),), time)


def _tags(attributes: Iterable[Any]) -> dict[str, str]:
    return {attribute.key: attribute.value.string_value or _text(attribute.value) for attribute in attributes}


def _text(value: Any) -> str:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return f"[{' '.join(map(_text, value.array_value.values))}]"
    if kind == "kvlist_value":
        return str(dict(sorted(_tags(value.kvlist_value.values).items())))
    if kind == "bytes_value":
        return value.bytes_value.hex()
    return (
        ""
        if kind is None
        else str(value.bool_value).lower()
        if kind == "bool_value"
        else str(getattr(value, kind))
    )


class OtlpProto(_Otlp):
    """The exporter's default encoding, `otlp_proto`."""

    name: Literal["otlp-proto"] = "otlp-proto"

    def request(self, body: bytes) -> Any:
        parse, fault = _protobuf()
        try:
            return parse(body)
        except fault:
            raise ValueError("it is not a protobuf message of metrics") from None


@cache
def _protobuf() -> tuple[Callable[[bytes], Any], type[Exception]]:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

    return ExportMetricsServiceRequest.FromString, DecodeError


class OtlpJson(_Otlp):
    """The encoding `otlp_json`."""

    name: Literal["otlp-json"] = "otlp-json"

    def request(self, body: bytes) -> Any:
        return parse_request(body)
