"""From the body of a remote-write request to the rows of frames.

The scanner reads every sample. The protobuf library decodes only a request with new series or with metadata.
"""

import time
from dataclasses import dataclass
from typing import Any

import cramjam
import numpy as np
from numpy.typing import NDArray

from offkilter.agents.digests import DigestTable
from offkilter.agents.formats.limits import MAX_LABELS, MAX_NAME_BYTES, fault_in
from offkilter.agents.prometheus.framing import SampleFramer, Samples
from offkilter.agents.prometheus.messages import request_class
from offkilter.agents.prometheus.naming import DECLARED_TYPES, name_series
from offkilter.agents.prometheus.scanner import Scan, TooLargeError, scan
from offkilter.agents.schemas.readings import EARLIEST_TIME, LATEST_TIME, Series, pack_series
from offkilter.models.kernel import Records

MAX_UNPACKED_BYTES = 32 << 20
_MAX_FAMILIES = 50_000  # whose types are remembered
_SPARE_DIGESTS = 100_000  # beyond two for each series; one series can be spelt in many ways


@dataclass(frozen=True)
class DecodedRequest:
    """The samples that can be written, and what cannot."""

    samples: Samples
    refused: int
    """Samples with bad labels or times."""
    problems: list[str]


class RequestDecoder:
    """Remembers the series that it has seen, and the types that version 1 declares in separate requests."""

    def __init__(self, framer: SampleFramer) -> None:
        self._framer = framer
        self._numbers = DigestTable()
        self._families: dict[str, str] = {}

    def decode(self, body: bytes, version: int, now: int) -> DecodedRequest:
        """Raises `ValueError` if none of it can be read, which is a `TooLargeError` if it is past a limit."""
        data = _decompress(body)
        scanned, catalog = scan(data, version), self._framer.catalog
        if catalog.is_stale(time.monotonic()) or len(self._numbers) > 2 * len(catalog) + _SPARE_DIGESTS:
            catalog.clear()
            self._numbers = DigestTable()
        numbers, problems = self._numbers.get(scanned.digests), []
        if scanned.families or (numbers < 0).any():
            request = _parse(data, version, scanned)
            if scanned.families and self._learn_types(request.metadata):
                self._numbers, numbers[:] = DigestTable(), -1
            problems += self._add_series(request, version, scanned.digests, numbers)
        series, millis = numbers[scanned.samples["series"]], scanned.samples["time"]
        values = scanned.samples["bits"].view(np.float64)
        timely = (millis >= EARLIEST_TIME // 1000) & (millis <= LATEST_TIME // 1000)
        if not timely.all():
            problems.append("a sample's time is not within the years 1678 to 2261")
        if not (kept := timely & (series >= 0)).all():
            series, millis, values = series[kept], millis[kept], values[kept]
        if scanned.histograms:
            problems.append("native histograms are not scored; send their counts and sums as samples")
        if scanned.exemplars:
            problems.append("exemplars are not stored; set `send_exemplars: false`")
        samples = self._framer.samples(series, millis * 1000, values, now)
        return DecodedRequest(samples, len(kept) - len(series), problems)

    def _learn_types(self, metadata: Any) -> bool:
        """Returns whether any is new, in which case series must be named again."""
        declared = {
            family.metric_family_name.decode(errors="replace"): _type_name(family.type)
            for family in metadata[:]
            if len(family.metric_family_name) <= MAX_NAME_BYTES
        }
        if declared.items() <= self._families.items():
            return False
        self._families = self._families | declared if len(self._families) < _MAX_FAMILIES else declared
        return True

    def _add_series(
        self, request: Any, version: int, digests: Records, numbers: NDArray[np.int32]
    ) -> list[str]:
        """Fill in the missing `numbers`. Returns what is wrong with the first series that gets none."""
        missing = np.flatnonzero(numbers < 0)
        firsts = missing[np.unique(digests["low"][missing], return_index=True)[1]]
        symbols = request.symbols[:] if version == 2 else []
        named: dict[int, Series] = {}
        problems: list[str] = []
        size = 0
        for at in np.sort(firsts).tolist():
            try:
                named[at] = self._name(request.timeseries[at], version, symbols)
            except ValueError as error:
                problems = problems or [f"series {at + 1} is refused: {error}"]
            else:
                size += len(pack_series(named[at]))
            if size > MAX_UNPACKED_BYTES:  # with symbols, names can take far more room than the request
                raise TooLargeError(
                    f"its new series' labels are past the limit of {MAX_UNPACKED_BYTES:,} bytes"
                )
        self._numbers.put(digests[list(named)], self._framer.number(list(named.values())))
        numbers[missing] = self._numbers.get(digests[missing])
        return problems

    def _name(self, message: Any, version: int, symbols: list[bytes]) -> Series:
        if (len(message.labels) if version == 1 else len(message.labels_refs) // 2) > MAX_LABELS:
            raise ValueError(f"it has more than the limit of {MAX_LABELS} labels")
        if version == 1:
            texts = [text for label in message.labels[:] for text in (label.name, label.value)]
        elif len(references := message.labels_refs[:]) % 2 or max(references, default=-1) >= len(symbols):
            raise ValueError("its labels_refs are not pairs of positions in symbols")
        else:
            texts = [symbols[reference] for reference in references]
        if max(map(len, texts), default=0) > MAX_NAME_BYTES:
            raise ValueError(f"a label is longer than the limit of {MAX_NAME_BYTES} bytes")
        try:
            labels = dict(zip(map(bytes.decode, texts[::2]), map(bytes.decode, texts[1::2]), strict=True))
        except UnicodeDecodeError:
            raise ValueError("a label is not UTF-8") from None
        if 2 * len(labels) < len(texts) or "" in labels:
            raise ValueError("a label's name is empty or given twice")
        series = name_series(labels, self._families, _type_name(message.metadata.type if version == 2 else 0))
        if fault := fault_in(series):
            raise ValueError(fault)
        return series


def _decompress(body: bytes) -> bytes:
    """Snappy's block format starts with the unpacked size, so nothing is unpacked to check that."""
    try:
        if (size := cramjam.snappy.decompress_raw_len(body)) > MAX_UNPACKED_BYTES:
            raise TooLargeError(f"it unpacks to {size:,} bytes, past the limit of {MAX_UNPACKED_BYTES:,}")
        return bytes(cramjam.snappy.decompress_raw(body))
    except cramjam.DecompressionError:
        raise ValueError("it is not compressed in Snappy's block format") from None


def _parse(data: bytes, version: int, scanned: Scan) -> Any:
    from google.protobuf.message import DecodeError

    if scanned.families > _MAX_FAMILIES:
        raise TooLargeError(f"it has metadata for more than the limit of {_MAX_FAMILIES:,} metrics")
    try:
        return request_class(version).FromString(data)
    except DecodeError:
        raise ValueError(f"it is not a protobuf message of remote write {version}.0") from None


def _type_name(number: int) -> str:
    return DECLARED_TYPES[number if number < len(DECLARED_TYPES) else 0]
