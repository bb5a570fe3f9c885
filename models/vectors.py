"""Short vectors of float32 or float64 that stay in the processor's registers.

Numba compiles a loop over eight weights into eight scalar operations, and keeps a longer loop's sums in
memory. Here `a + b`, `2 * a`, `min(a, b)` and the like work on all of a vector at once. Each lane is rounded
as one number would be and nothing is reordered, so every processor gives the same bits. As in NumPy, a
comparison gives a mask, which `&`, `|` and `~` combine, and `where` chooses by.

A vector's length and precision are part of its type, and come from a record's field. No index is checked.
"""

import math
import mmap
import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import get_or_insert_function, make_anonymous_struct, unpack_tuple
from numba.extending import lower_builtin, models, register_model, type_callable

from offkilter.models.kernel import Records, kernel

Vector = Any
Mask = Any

intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic
"""Its function takes a context and the arguments' types, and returns a signature and a code builder."""

_FLOATS = {types.float32: ir.FloatType(), types.float64: ir.DoubleType()}
_INDEX, _BIT = ir.IntType(32), ir.IntType(1)
_WIDEST_PART = 16  # lanes


class _LanesType(types.Type):
    """It is held in parts whose lengths are powers of two, as LLVM takes any other apart lane by lane."""

    def __init__(self, length: int, number: types.Float) -> None:
        whole, rest = divmod(length, _WIDEST_PART)
        lengths = [_WIDEST_PART] * whole + [size for size in (8, 4, 2, 1) if rest & size]
        lane = _BIT if isinstance(self, _MaskType) else _FLOATS[number]
        self.length, self.number, self.parts = length, number, [ir.VectorType(lane, size) for size in lengths]
        super().__init__(f"{type(self).__name__}({length}, {number})")


class _VectorType(_LanesType):
    pass


class _MaskType(_LanesType):
    """Its `number` is that of the vectors that were compared."""


@register_model(_VectorType)
@register_model(_MaskType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, ir.LiteralStructType(kind.parts))


def _holds(array: Any, kind: _VectorType) -> bool:
    return bool(array.dtype == kind.number and array.is_c_contig)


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


def _parts(context: Any, builder: Any, value: Any, given: Any, kind: _LanesType) -> list[Any]:
    """A number stands for a vector that has it in every lane."""
    if isinstance(given, _LanesType):
        return list(unpack_tuple(builder, value))
    number = context.cast(builder, value, given, kind.number)
    lane = builder.insert_element(ir.VectorType(number.type, 1)(None), number, _INDEX(0))
    return [_pick(builder, lane, [0] * part.count) for part in kind.parts]


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Records:
    """An array that begins a page, so that fewer of the vectors in it straddle two cache lines."""
    return np.ndarray(shape, dtype, mmap.mmap(-1, math.prod(shape) * dtype.itemsize, access=mmap.ACCESS_COPY))


@intrinsic
def load_like(_: Any, array: Any, line: Any, field: Any) -> Any:
    """A line of a contiguous array. Lines are as long as the last axis of `field`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointers = _pointers(context, builder, signature, arguments, signature.return_type)
        return make_anonymous_struct(builder, [builder.load(each, align=4) for each in pointers])

    kind = _VectorType(field.shape[-1], field.dtype)
    return (kind(array, line, field), build) if _holds(array, kind) else None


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

    return (types.none(array, line, vector), build) if _holds(array, vector) else None


@kernel
def add_to(field: Any, line: int, vector: Vector) -> None:
    store(field, line, load(field, line) + vector)


def _places(builder: Any, vector: Any, lane: Any) -> Iterator[tuple[Any, Any, Any]]:
    """Each part of a vector, with the place of this lane in it, and whether the lane is there at all."""
    for part in unpack_tuple(builder, vector):
        count = lane.type(part.type.count)
        yield part, lane, builder.icmp_unsigned("<", lane, count)
        lane = builder.sub(lane, count)


@intrinsic
def with_lane(_: Any, vector: Any, lane: Any, number: Any) -> Any:
    """A copy of the vector, with this number in one lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = [
            builder.select(is_here, builder.insert_element(part, arguments[2], at), part)
            for part, at, is_here in _places(builder, *arguments[:2])
        ]
        return make_anonymous_struct(builder, parts)

    return vector(vector, types.intp, vector.number), build


@intrinsic
def lane_of(_: Any, vector: Any, lane: Any) -> Any:
    """The number in one lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = _FLOATS[vector.number](None)
        for part, at, is_here in _places(builder, *arguments):
            number = builder.select(is_here, builder.extract_element(part, at), number)
        return number

    return vector.number(vector, types.intp), build


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes."""

    def of_part(builder: Any, part: Any) -> Any:
        while half := part.type.count // 2:
            part = builder.fadd(*(_pick(builder, part, [*range(at, at + half)]) for at in (0, half)))
        return builder.extract_element(part, _INDEX(0))

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return reduce(builder.fadd, [of_part(builder, part) for part in unpack_tuple(builder, arguments[0])])

    return vector.number(vector), build


@intrinsic
def where(_: Any, mask: Any, a: Any, b: Any) -> Any:
    """The lanes of `a` where the mask is set, and those of `b` elsewhere. Either may be a number."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _lanewise(ir.IRBuilder.select, context, builder, signature, arguments)

    kind = _VectorType(mask.length, mask.number)
    return (
        (kind(mask, a, b), build)
        if all(each == kind or isinstance(each, types.Number) for each in (a, b))
        else None
    )


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """An integer whose bit k is set if lane k is. The mask has at most 64 lanes."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number, first = context.get_constant(types.int64, 0), 0
        for part in unpack_tuple(builder, arguments[0]):
            own = builder.zext(builder.bitcast(part, ir.IntType(part.type.count)), number.type)
            number, first = builder.or_(number, builder.shl(own, number.type(first))), first + part.type.count
        return number

    return types.int64(mask), build


@intrinsic
def lowest_bit(_: Any, number: Any) -> Any:
    """The place of the lowest bit that is set, and so the first lane of a mask's `bits`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], _BIT(0))

    return number(number), build


def _lanewise(emit: Callable[..., Any], context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    operands = [
        _parts(context, builder, value, given, signature.return_type)
        for value, given in zip(arguments, signature.args, strict=True)
    ]
    return make_anonymous_struct(builder, [emit(builder, *each) for each in zip(*operands, strict=True)])


def _extend(
    function: Callable[..., Any],
    emit: Callable[..., Any],
    takes: type[_LanesType] = _VectorType,
    gives: type[_LanesType] = _VectorType,
) -> None:
    """Let a function of one or two numbers take vectors, or masks. A number may be mixed with a vector."""

    def result(a: Any, b: Any = None) -> Any:
        kinds = {each for each in (a, b) if each is not None and not isinstance(each, types.Number)}
        return (
            gives(kind.length, kind.number)
            if len(kinds) == 1 and isinstance(kind := kinds.pop(), takes)
            else None
        )

    type_callable(function)(lambda _: result)
    for operands in (takes,), (takes, takes), (takes, types.Number), (types.Number, takes):
        lower_builtin(function, *operands)(partial(_lanewise, emit))


def _compare(sign: str, builder: Any, a: Any, b: Any) -> Any:
    """False where either is NaN."""
    return builder.fcmp_ordered(sign, a, b)


def _apply(name: str, builder: Any, part: Any) -> Any:
    kind = ir.FunctionType(part.type, [part.type])
    suffix = f"v{part.type.count}{part.type.element.intrinsic_name}"
    function = get_or_insert_function(builder.module, kind, f"llvm.{name}.{suffix}")
    return builder.call(function, [part])


_extend(operator.add, ir.IRBuilder.fadd)
_extend(operator.iadd, ir.IRBuilder.fadd)
_extend(operator.sub, ir.IRBuilder.fsub)
_extend(operator.mul, ir.IRBuilder.fmul)
_extend(operator.truediv, ir.IRBuilder.fdiv)
_extend(abs, partial(_apply, "fabs"))
_extend(math.sqrt, partial(_apply, "sqrt"))
_extend(min, lambda builder, a, b: builder.select(_compare("<", builder, b, a), b, a))
_extend(max, lambda builder, a, b: builder.select(_compare(">", builder, b, a), b, a))
_extend(operator.lt, partial(_compare, "<"), gives=_MaskType)
_extend(operator.gt, partial(_compare, ">"), gives=_MaskType)
_extend(operator.eq, partial(_compare, "=="), gives=_MaskType)
_extend(operator.and_, ir.IRBuilder.and_, _MaskType, _MaskType)
_extend(operator.or_, ir.IRBuilder.or_, _MaskType, _MaskType)
_extend(operator.invert, ir.IRBuilder.not_, _MaskType, _MaskType)
