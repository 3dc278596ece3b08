"""Teaches Numba two types, sixteen integers and sixteen floats in one register, and raw memory.

They take Python's operators, with a plain number on the right standing for sixteen of itself.
Addresses are integers, and count bytes.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Ints: TypeAlias = Any
Floats: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])

LANES, VECTOR = 16, 64  # numbers in a register, and its bytes
_INT, _BYTE = ir.IntType(32), ir.IntType(8)


def inlined(function: Function) -> Function:
    """Compiled into its caller, so that a constant argument prunes its branches."""
    options = {"forceinline": True, "error_model": "numpy", "no_cpython_wrapper": True}
    return cast(Function, numba.njit(function, no_cfunc_wrapper=True, **options))


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, number: Any, lane: Any) -> None:
        super().__init__(f"{LANES} x {number}")
        self.number, self.register = number, ir.VectorType(lane, LANES)


register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.register))
INTS, FLOATS = _Vector(types.int32, _INT), _Vector(types.float32, ir.FloatType())
_HALVES = ir.VectorType(ir.HalfType(), LANES)


def _shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT, len(lanes))(lanes))


def _convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    if isinstance(given, _Vector):
        return builder.bitcast(value, wanted.register)
    if not isinstance(wanted, _Vector):
        return context.cast(builder, value, given, wanted)
    number = context.cast(builder, value, given, wanted.number)
    first = builder.insert_element(wanted.register(None), number, _INT(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Makes a function that kernels can call out of one that emits LLVM's instructions."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            given = zip(cgutils.unpack_tuple(builder, packed[0]), signature.args[0], parameters, strict=True)
            value = emit(builder, *(_convert(context, builder, *argument) for argument in given))
            return context.get_dummy_value() if result is types.void else value

        def signature(typing: Any, *given: Any) -> Any:
            return result(types.StarArgTuple.from_types(given)), generate

        return intrinsic(signature)

    return define


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _pointer(builder: Any, address: Any, to: Any) -> Any:
    return builder.inttoptr(address, to.as_pointer())


def _operator(name: str, on_ints: str, on_floats: str = "") -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, other = signature.args
        emit = getattr(builder, on_ints if kind is INTS else on_floats)
        return emit(values[0], _convert(context, builder, values[1], other, kind))

    def result(left: Any, right: Any) -> Any:
        return left if isinstance(left, _Vector) and (right is left or right in types.number_domain) else None

    for function in (getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")):
        type_callable(function)(lambda _: lambda left, right: result(left, types.unliteral(right)))
        lower_builtin(function, _Vector, types.Any)(generate)


_operator("add", "add", "fadd")
_operator("sub", "sub", "fsub")
_operator("mul", "mul", "fmul")
_operator("and", "and_")
_operator("or", "or_")
_operator("xor", "xor")
_operator("lshift", "shl")
_operator("rshift", "ashr")

# Either spreads a number over all lanes, or takes the bits of the other kind of vector as they are.
ints = _instruction(INTS, INTS)(lambda builder, value: value)
floats = _instruction(FLOATS, FLOATS)(lambda builder, value: value)
to_floats = _instruction(FLOATS, INTS)(lambda builder, value: builder.sitofp(value, FLOATS.register))


def _builtin(name: str, result: Any, *parameters: Any) -> Any:
    kind = result.register if isinstance(result, _Vector) else _INT
    return _instruction(result, *parameters)(lambda builder, *values: _call(builder, name, kind, *values))


rounded = _builtin("llvm.lrint.v16i32.v16f32", INTS, FLOATS)
multiply_add = _builtin("llvm.fma.v16f32", FLOATS, FLOATS, FLOATS, FLOATS)
larger = _builtin("llvm.maxnum.v16f32", FLOATS, FLOATS, FLOATS)
larger_ints = _builtin("llvm.smax.v16i32", INTS, INTS, INTS)
largest_int = _builtin("llvm.vector.reduce.smax.v16i32", types.int32, INTS)
sum_ints = _builtin("llvm.vector.reduce.add.v16i32", types.int32, INTS)
# (high, low, bits): the 32 bits that begin so far into the pair.
shift_pair = _builtin("llvm.fshr.v16i32", INTS, INTS, INTS, INTS)
# (total, unsigned bytes, signed bytes): adds each lane's four products to it.
add_products = _builtin("llvm.x86.avx512.vpdpbusd.512", INTS, INTS, INTS, INTS)


def _across_lanes(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        for distance in (8, 4, 2, 1):
            partner = _shuffle(builder, value, value, [lane ^ distance for lane in range(LANES)])
            value = combine(builder, value, partner)
        return builder.extract_element(value, _INT(0))

    return _instruction(types.float32, FLOATS)(emit)


total = _across_lanes(ir.IRBuilder.fadd)
largest = _across_lanes(lambda builder, *pair: _call(builder, "llvm.maxnum.v16f32", FLOATS.register, *pair))


@_instruction(FLOATS, INTS)
def low_halves(builder: Any, words: Any) -> Any:
    """The 16-bit floats in each lane's low bits."""
    shorts = builder.trunc(words, ir.VectorType(ir.IntType(16), LANES))
    return builder.fpext(builder.bitcast(shorts, _HALVES), FLOATS.register)


def _load(builder: Any, address: Any, kind: Any) -> Any:
    return builder.load(_pointer(builder, address, kind), align=1)


def _store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, _pointer(builder, address, value.type), align=1)


load_int = _instruction(types.int32, types.intp)(lambda builder, at: _load(builder, at, _INT))
load_float = _instruction(types.float32, types.intp)(lambda builder, at: _load(builder, at, ir.FloatType()))
load_ints = _instruction(INTS, types.intp)(lambda builder, at: _load(builder, at, INTS.register))
load_floats = _instruction(FLOATS, types.intp)(lambda builder, at: _load(builder, at, FLOATS.register))
store = _instruction(types.void, types.intp, FLOATS)(_store)
store_int = _instruction(types.void, types.intp, types.int32)(_store)
store_float = _instruction(types.void, types.intp, types.float32)(_store)


@_instruction(FLOATS, types.intp)
def load_halves(builder: Any, address: Any) -> Any:
    return builder.fpext(_load(builder, address, _HALVES), FLOATS.register)


@_instruction(types.void, types.intp, INTS)
def store_bytes(builder: Any, address: Any, values: Any) -> None:
    _store(builder, address, builder.trunc(values, ir.VectorType(_BYTE, LANES)))


@_instruction(types.void, types.intp)
def prefetch(builder: Any, address: Any) -> None:
    """Starts to fetch a line into the cache. Any address will do."""
    pointer = _pointer(builder, address, _BYTE)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, _INT(0), _INT(3), _INT(1))


@_instruction(types.void, types.intp, types.intp, types.intp, types.intp, types.intp)
def transpose(builder: Any, target: Any, target_step: Any, source: Any, source_step: Any, size: Any) -> None:
    """Turns sixteen rows of sixteen words into columns. It reads no more than `size` bytes of a row."""
    line = ir.VectorType(_BYTE, VECTOR)
    size = _call(builder, "llvm.umin.i64", size.type, size, size.type(VECTOR))
    bits = builder.lshr(size.type(-1), builder.sub(size.type(VECTOR), size))
    mask = builder.bitcast(bits, ir.VectorType(ir.IntType(1), VECTOR))
    rows = []
    for _ in range(LANES):
        pointer = _pointer(builder, source, line)
        row = _call(builder, "llvm.masked.load.v64i8.p0", line, pointer, _INT(1), mask, line(None))
        rows.append(builder.bitcast(row, INTS.register))
        source = builder.add(source, source_step)
    # Each round trades one bit of the row's number for that bit of the lane's.
    for bit in (1, 2, 4, 8):
        low = [lane ^ bit | LANES if lane & bit else lane for lane in range(LANES)]
        high = [lane | LANES if lane & bit else lane ^ bit for lane in range(LANES)]
        rows = [
            _shuffle(builder, rows[row & ~bit], rows[row | bit], high if row & bit else low)
            for row in range(LANES)
        ]
    for column in rows:
        _store(builder, target, column)
        target = builder.add(target, target_step)


@_instruction(types.int64, types.intp, types.int64)
def atomic_add(builder: Any, address: Any, amount: Any) -> Any:
    """Returns what was there before."""
    return builder.atomic_rmw("add", _pointer(builder, address, amount.type), amount, "seq_cst")


@_instruction(types.int64, types.intp)
def atomic_load(builder: Any, address: Any) -> Any:
    return builder.load_atomic(_pointer(builder, address, address.type), "acquire", 8)


def record_at(dtype: Any) -> Any:
    """A function that sees an address as a C struct."""
    layout = ir.ArrayType(_BYTE, dtype.itemsize)
    return _instruction(numba.from_dtype(dtype), types.intp)(
        lambda builder, at: _pointer(builder, at, layout)
    )
