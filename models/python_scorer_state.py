"""Encodes the state of a plain Python scorer as msgpack. Unlike pickle, decoding it cannot run any code."""

from collections import deque
from datetime import datetime
from typing import Any

import msgspec
import numpy as np

# Types that msgpack lacks or would turn into lists are stored as its extension types.
_TUPLE, _SET, _DEQUE, _ARRAY, _DATETIME = range(5)
_PLAIN = frozenset({type(None), bool, int, float, str, bytes})


def encode_state(value: Any) -> bytes:
    return msgspec.msgpack.encode(_tagged(value))


def _tagged(value: Any) -> Any:
    """The value in msgpack's types. Any type that would not come back as itself is refused."""
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is list:
        return value if _PLAIN.issuperset(map(type, value)) else [_tagged(item) for item in value]
    if kind is dict:
        return {_key(key): _tagged(item) for key, item in value.items()}
    if kind is tuple or kind is set:
        return msgspec.msgpack.Ext(_TUPLE if kind is tuple else _SET, encode_state(list(value)))
    if kind is deque:
        return msgspec.msgpack.Ext(_DEQUE, encode_state([list(value), value.maxlen]))
    if kind is datetime:
        return msgspec.msgpack.Ext(_DATETIME, value.isoformat().encode())
    if kind is np.ndarray and value.dtype.kind in "biufc":
        return msgspec.msgpack.Ext(
            _ARRAY, encode_state([value.dtype.str, list(value.shape), value.tobytes()])
        )
    if isinstance(value, np.bool_ | np.integer | np.floating):
        return value.item()
    raise TypeError(f"its state holds a {kind.__name__}, which cannot be saved")


def _key(key: Any) -> Any:
    if type(key) is tuple:  # msgspec reads a key that is an array as a tuple
        return tuple(map(_key, key))
    if type(plain := _tagged(key)) not in _PLAIN:
        raise TypeError(f"its state has a {type(key).__name__} as a key, which cannot be saved")
    return plain


def _untagged(code: int, data: memoryview) -> Any:
    if code == _DATETIME:
        return datetime.fromisoformat(str(data, "ascii"))
    items = decode_state(data)
    if code == _ARRAY:
        return np.frombuffer(items[2], items[0]).reshape(items[1]).copy()
    return deque(*items) if code == _DEQUE else tuple(items) if code == _TUPLE else set(items)


decode_state = msgspec.msgpack.Decoder(ext_hook=_untagged).decode
