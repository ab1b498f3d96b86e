"""A numba type that holds 32 float32 values and does arithmetic on all of them at once.

LLVM maps it to whatever vector registers the processor has. Kernels written with it read like scalar
code, do not depend on the auto-vectoriser, and give a row the same bits wherever in a chunk it lies.
Numbers mix freely with lanes, and comparisons give a mask for `where` and `bits`.

A *table* is (items, rows), and is read with `load` and `store`. A *block* is (items, LANES): `get` and `put`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable

from photozdb.kernels.compiled import inline

LANES = 32
# How many values of this type a loop can keep in the processor's vector registers.
REGISTERS = 16 if binding.get_host_cpu_features().get("avx512f") else 4
# Callers leave out the first parameter, which numba's annotations do not say.
_intrinsic: Any = intrinsic
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_MASK = ir.VectorType(ir.IntType(1), LANES)


class _Vector(types.Type):
    pass


_lanes, _mask = _Vector("lanes"), _Vector("mask")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, _FLOATS if kind == _lanes else _MASK)


def _spread(builder: Any, value: Any, vector: ir.VectorType) -> Any:
    first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _call(builder: Any, name: str, result: ir.Type, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """From `emit(builder, *vectors)`, to which numbers come spread over all the lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            value
            if isinstance(kind, _Vector)
            else _spread(builder, context.cast(builder, value, kind, types.float32), _FLOATS)
            for value, kind in zip(arguments, signature.args, strict=True)
        ]
        return emit(builder, *vectors)

    return generate


def _operation(result: types.Type, emit: Callable[..., Any]) -> Any:
    """A function of lanes, masks and numbers."""
    generate = _lowering(emit)
    by_count = {
        1: lambda context, a: (result(a), generate),
        2: lambda context, a, b: (result(a, b), generate),
        3: lambda context, a, b, c: (result(a, b, c), generate),
    }
    return intrinsic(by_count[emit.__code__.co_argcount - 1])


def _infix(symbols: list[Any], result: types.Type, emit: Callable[..., Any]) -> None:
    def result_of(a, b):  # type: ignore[no-untyped-def]  # numba reads the signature
        return result if isinstance(a, _Vector) or isinstance(b, _Vector) else None

    # Not `overload`, which would compile a function for each operator and pair of types.
    for symbol in symbols:
        type_callable(symbol)(lambda context: result_of)
        for operands in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
            lower_builtin(symbol, *operands)(_lowering(emit))


_FUSE = ("contract",)
_infix([operator.add, operator.iadd], _lanes, lambda ir, a, b: ir.fadd(a, b, flags=_FUSE))
_infix([operator.sub, operator.isub], _lanes, lambda ir, a, b: ir.fsub(a, b, flags=_FUSE))
_infix([operator.mul, operator.imul], _lanes, lambda ir, a, b: ir.fmul(a, b, flags=_FUSE))
_infix([operator.truediv], _lanes, lambda ir, a, b: ir.fdiv(a, b))
_infix([operator.lt], _mask, lambda ir, a, b: ir.fcmp_ordered("<", a, b))
_infix([operator.gt], _mask, lambda ir, a, b: ir.fcmp_ordered(">", a, b))
_infix([operator.eq], _mask, lambda ir, a, b: ir.fcmp_ordered("==", a, b))
_infix([operator.and_], _mask, lambda ir, a, b: ir.and_(a, b))

splat = _operation(_lanes, lambda ir, a: a)
where = _operation(_lanes, lambda ir, mask, a, b: ir.select(mask, a, b))
# Both give their second argument where the first is NaN.
maximum = _operation(_lanes, lambda ir, a, b: ir.select(ir.fcmp_ordered(">", a, b), a, b))
minimum = _operation(_lanes, lambda ir, a, b: ir.select(ir.fcmp_ordered("<", a, b), a, b))
absolute = _operation(_lanes, lambda ir, a: _call(ir, f"llvm.fabs.v{LANES}f32", _FLOATS, a))
sqrt = _operation(_lanes, lambda ir, a: _call(ir, f"llvm.sqrt.v{LANES}f32", _FLOATS, a))
floor = _operation(_lanes, lambda ir, a: _call(ir, f"llvm.floor.v{LANES}f32", _FLOATS, a))
smallest = _operation(
    types.float32, lambda ir, a: _call(ir, f"llvm.vector.reduce.fmin.v{LANES}f32", _FLOATS.element, a)
)
# Bit j is set where lane j is true.
bits = _operation(
    types.int64,
    lambda builder, mask: builder.zext(builder.bitcast(mask, ir.IntType(LANES)), ir.IntType(64)),
)
lowest_bit: Any = trailing_zeros
# A float's bit pattern as a number, and back: exact for powers of two, which is all that exp and log need.
_pattern = _operation(_lanes, lambda ir, a: ir.sitofp(ir.bitcast(a, _INTEGERS), _FLOATS))
_from_pattern = _operation(_lanes, lambda ir, a: ir.bitcast(ir.fptosi(a, _INTEGERS), _FLOATS))
_ONE_EXPONENT = float(2**23)


def _access(context: Any, builder: Any, signature: Any, arguments: Any) -> tuple[Any, Any, Any]:
    """For (array, row, column, ...): the address, whether all the lanes fit in the row, and which do."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    row, column = (context.cast(builder, arguments[i], signature.args[i], types.intp) for i in (1, 2))
    width = builder.extract_value(array.shape, 1)
    address = builder.gep(array.data, [builder.add(builder.mul(row, width), column)])
    left = builder.sub(width, column)
    inside = builder.icmp_signed(
        "<", _INTEGERS(list(range(LANES))), _spread(builder, builder.trunc(left, ir.IntType(32)), _INTEGERS)
    )
    return (
        builder.bitcast(address, _FLOATS.as_pointer()),
        builder.icmp_signed(">=", left, left.type(LANES)),
        inside,
    )


def _is_table(array: Any) -> bool:
    return isinstance(array, types.Array) and (array.dtype, array.ndim, array.layout) == (
        types.float32,
        2,
        "C",
    )


@_intrinsic
def load(context: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + LANES], with zeros past the end of the row."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, whole, inside = _access(context, builder, signature, arguments)
        result = cgutils.alloca_once(builder, _FLOATS)
        with builder.if_else(whole, likely=True) as (plain, masked):
            with plain:
                builder.store(builder.load(address, align=4), result)
            with masked:
                name = f"llvm.masked.load.v{LANES}f32.p0"
                builder.store(_call(builder, name, _FLOATS, address, ir.IntType(32)(4), inside, _FLOATS(None)), result)
        return builder.load(result)

    return (_lanes(array, row, column), generate) if _is_table(array) else None


@_intrinsic
def store(context: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """array[row, column : column + LANES] = value, as far as the row goes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, whole, inside = _access(context, builder, signature, arguments)
        with builder.if_else(whole, likely=True) as (plain, masked):
            with plain:
                builder.store(arguments[3], address, align=4)
            with masked:
                name = f"llvm.masked.store.v{LANES}f32.p0"
                _call(builder, name, ir.VoidType(), arguments[3], address, ir.IntType(32)(4), inside)

    return (types.none(array, row, column, _lanes), generate) if _is_table(array) and value == _lanes else None


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    content = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    item = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(content, [builder.mul(item, item.type(LANES))]), _FLOATS.as_pointer())


@_intrinsic
def get(context: Any, block: Any, item: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (_lanes(block, item), generate) if _is_table(block) else None


@_intrinsic
def put(context: Any, block: Any, item: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return (types.none(block, item, _lanes), generate) if _is_table(block) and value == _lanes else None


@register_jitable
def blocks(count: int, items: int) -> np.ndarray:
    return np.empty((np.int64(count), np.int64(items), LANES), np.float32)


@_intrinsic
def prefetch(context: Any, array: Any, first: Any, count: Any) -> Any:
    """Ask the cache for `count` items of a flat array from `first` on. They may lie past its end: nothing is read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        content = context.make_array(array)(context, builder, arguments[0]).data
        start, step = arguments[1], arguments[1].type(512 // array.dtype.bitwidth)
        with cgutils.for_range_slice(builder, start, builder.add(start, arguments[2]), step) as (place, _):
            address = builder.bitcast(builder.gep(content, [place]), ir.IntType(8).as_pointer())
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(ir.IntType(32), (0, 2, 1)))

    return types.none(array, types.intp, types.intp), generate


@inline
def exp(x: Any) -> Any:
    """Good to 1e-6, relative. Arguments are held within ±60, which keeps products clear of subnormals."""
    twos = minimum(maximum(x, -60.0), 60.0) * 1.4426950408889634
    whole = floor(twos + 0.5)
    t = (twos - whole) * 0.6931471805599453
    series = 1.0 + t * (1.0 + t * (1 / 2 + t * (1 / 6 + t * (1 / 24 + t * (1 / 120 + t * (1 / 720))))))
    return series * _from_pattern((whole + 127.0) * _ONE_EXPONENT)


@inline
def log(x: Any) -> Any:
    """For positive, normal x: split off the nearest power of two, then sum the series of atanh."""
    twos = floor(_pattern(x) * (1 / _ONE_EXPONENT) + 0.586)
    power = _from_pattern(twos * _ONE_EXPONENT)
    t = (x - power) / (x + power)
    square = t * t
    return (twos - 127.0) * 0.6931471805599453 + t * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))


@inline
def normal_cdf(x: Any) -> Any:
    """Abramowitz and Stegun 7.1.28, good to about 1e-6."""
    a = minimum(absolute(x) * 0.7071067811865476, 5.0)
    base = 0.0092705272 + a * (0.0001520143 + a * (0.0002765672 + a * 0.0000430638))
    base = 1.0 + a * (0.0705230784 + a * (0.0422820123 + a * base))
    for _ in range(4):
        base *= base
    tail = 0.5 / base
    return where(x < 0.0, tail, 1.0 - tail)
