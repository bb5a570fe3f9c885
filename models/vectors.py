"""Short float32 vectors that stay in the processor's registers, for the kernels that run small networks.

Numba compiles a loop over eight weights into eight scalar operations, and keeps a longer loop's sums in
memory. Here `a + b`, `2 * a`, `min(a, b)` and the like work on all of a vector at once. Each lane is rounded
as a float32 would be and nothing is reordered, so every processor gives the same bits.

A vector's length is part of its type, and comes from the last axis of a record's field. No index is checked.
"""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import make_anonymous_struct, unpack_tuple
from numba.extending import lower_builtin, models, register_model, type_callable

from offkilter.models.kernel import kernel

Vector = Any

intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic
"""Its function takes a context and the arguments' types, and returns a signature and a code builder."""

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_WIDEST_PART = 16  # lanes


class _VectorType(types.Type):
    """It is held in parts whose lengths are powers of two, as LLVM takes any other apart lane by lane."""

    def __init__(self, length: int) -> None:
        whole, rest = divmod(length, _WIDEST_PART)
        lengths = [_WIDEST_PART] * whole + [size for size in (8, 4, 2, 1) if rest & size]
        self.length, self.parts = length, [ir.VectorType(_FLOAT, size) for size in lengths]
        super().__init__(f"float32x{length}")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.LiteralStructType(kind.parts))


def _is_float32s(array: Any) -> bool:
    return bool(array.dtype == types.float32 and array.is_c_contig)


def _pointers(context: Any, builder: Any, signature: Any, arguments: Any, kind: _VectorType) -> Iterator[Any]:
    """To each part of the line that the first two arguments name."""
    line = context.cast(builder, arguments[1], signature.args[1], types.intp)
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    pointer = builder.gep(data, [builder.mul(line, line.type(kind.length))])
    for part in kind.parts:
        yield builder.bitcast(pointer, part.as_pointer())
        pointer = builder.gep(pointer, [_INDEX(part.count)])


def _pick(builder: Any, part: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(part, part, ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes))


def _parts(context: Any, builder: Any, value: Any, given: Any, kind: _VectorType) -> list[Any]:
    """A number stands for a vector that has it in every lane."""
    if given == kind:
        return list(unpack_tuple(builder, value))
    number = context.cast(builder, value, given, types.float32)
    lane = builder.insert_element(ir.VectorType(_FLOAT, 1)(None), number, _INDEX(0))
    return [_pick(builder, lane, [0] * part.count) for part in kind.parts]


@intrinsic
def load_like(_: Any, array: Any, line: Any, field: Any) -> Any:
    """A line of a contiguous array. Lines are as long as the last axis of `field`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _pointers(context, builder, signature, arguments, signature.return_type)
        return make_anonymous_struct(builder, [builder.load(each, align=4) for each in pointers])

    return (_VectorType(field.shape[-1])(array, line, field), build) if _is_float32s(array) else None


@kernel
def load(field: Any, line: int) -> Vector:
    """A line of a record's field. Lines are counted through all its axes but the last."""
    return load_like(field, line, field)


@intrinsic
def store(_: Any, array: Any, line: Any, vector: Any) -> Any:
    """Write a line of a contiguous array. Lines are as long as the vector."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _pointers(context, builder, signature, arguments, vector)
        for part, pointer in zip(unpack_tuple(builder, arguments[2]), pointers, strict=True):
            builder.store(part, pointer, align=4)
        return context.get_dummy_value()

    return (types.none(array, line, vector), build) if _is_float32s(array) else None


@kernel
def add_to(field: Any, line: int, vector: Vector) -> None:
    store(field, line, load(field, line) + vector)


@intrinsic
def with_lane(_: Any, vector: Any, lane: Any, number: Any) -> Any:
    """A copy of the vector, with this number in one lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts, first = [], 0
        for part in unpack_tuple(builder, arguments[0]):
            at = builder.sub(arguments[1], arguments[1].type(first))
            is_here = builder.icmp_unsigned("<", at, at.type(part.type.count))
            parts.append(builder.select(is_here, builder.insert_element(part, arguments[2], at), part))
            first += part.type.count
        return make_anonymous_struct(builder, parts)

    return vector(vector, types.intp, types.float32), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def of_part(builder: Any, part: Any) -> Any:
        while half := part.type.count // 2:
            part = builder.fadd(*(_pick(builder, part, [*range(at, at + half)]) for at in (0, half)))
        return builder.extract_element(part, _INDEX(0))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return reduce(builder.fadd, [of_part(builder, part) for part in unpack_tuple(builder, arguments[0])])

    return types.float32(vector), build


def _extend(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    """Let a function of two numbers take two vectors, or a vector and a number."""

    def result(a: Any, b: Any) -> Any:
        vectors = {each for each in (a, b) if not isinstance(each, types.Number)}
        return kind if len(vectors) == 1 and isinstance(kind := vectors.pop(), _VectorType) else None

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = (
            _parts(context, builder, value, given, signature.return_type)
            for value, given in zip(arguments, signature.args, strict=True)
        )
        return make_anonymous_struct(builder, [emit(builder, *pair) for pair in zip(a, b, strict=True)])

    type_callable(function)(lambda _: result)
    for pair in (_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType):
        lower_builtin(function, *pair)(build)


_extend(operator.add, ir.IRBuilder.fadd)
_extend(operator.iadd, ir.IRBuilder.fadd)
_extend(operator.sub, ir.IRBuilder.fsub)
_extend(operator.mul, ir.IRBuilder.fmul)
_extend(operator.truediv, ir.IRBuilder.fdiv)
_extend(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a))
_extend(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a))
