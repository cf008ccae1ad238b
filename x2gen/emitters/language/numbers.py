"""Arithmetic on Python numbers, with TorchScript's results.

Where Python raises and TorchScript gives NaN or infinity, NumPy does the work.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from math import sqrt

from x2gen.emitters.expression import (
    Arg,
    Expr,
    code,
    compare,
    is_constant,
    kind_of,
    math,
    name,
    np,
    ops,
)
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, pure, record_of
from x2gen.emitters.rules import neutral, plain_sizes
from x2gen.ir.graph import Const, Layer, Operand, Value, const, producer

_float, _complex, cmath = name("float"), name("complex"), name("cmath")
_OPERATORS: dict[str, Callable[..., Arg]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
    "__and__": operator.and_,
    "__or__": operator.or_,
    "__xor__": operator.xor,
    "__lshift__": operator.lshift,
    "__rshift__": operator.rshift,
}
_NEVER_RAISE = (
    "atan atan2 asinh tanh erf erfc copysign degrees radians fabs gcd frexp modf"
)
_TESTS = "isnan isinf isfinite"
_IN_NUMPY = {
    **{f: f for f in "log10 log1p exp expm1 sin cos tan sinh cosh ldexp".split()},
    **{f"a{f}": f"arc{f}" for f in ("sin", "cos", "cosh", "tanh")},
}


def _plain(operators: str, function: Callable[..., Arg]) -> None:
    def build(args: list[Arg]) -> Arg:
        is_text = "str" in map(kind_of, args)
        return NotImplemented if is_text else function(code(args[0]), *args[1:])

    pure.emit(operators, build, plain=True)


def _library(value: Arg) -> Expr:
    return cmath if kind_of(value) == "complex" else math


def _function(function: str, in_numpy: str = "") -> None:
    def build(args: list[Arg]) -> Arg:
        is_complex = kind_of(args[0]) == "complex"
        if in_numpy or (is_complex and function == "atan"):  # which has poles at 1j
            result = getattr(np, in_numpy or "arctan")(*args)
            return _complex(result) if is_complex else _float(result)
        return getattr(_library(args[0]), function)(*args)

    pure.emit(function, build, plain=True)


for _name, _operator in _OPERATORS.items():
    _plain(_name, _operator)
for _name in f"{_NEVER_RAISE} {_TESTS} floor ceil factorial".split():
    _function(_name)
for _name, _numpy_name in _IN_NUMPY.items():
    _function(_name, _numpy_name)

_plain("prim::abs", name("abs"))
_plain("Bool", name("bool"))
# Paddle's static conversion drops the second argument of a bare `complex(a, b)`.
_plain("Complex", name("builtins").complex)
_plain("bin", name("bin"))
_plain("hex", name("hex"))
_plain("oct", name("oct"))
_plain("angle", cmath.phase)
_plain("polar", cmath.rect)
_plain("mathremainder", ops.float_remainder)
_plain("gamma", ops.float_gamma)
_plain("lgamma", ops.float_lgamma)
_plain("fmod", lambda a, b: _float(np.fmod(_float(a), b)))
_plain("round", lambda a: _float(np.rint(a)))
_plain("x2gen::truncated_division __round_to_zero_floordiv", ops.divide_to_zero)
_plain("__range_length", lambda *bounds: name("len")(name("range")(*bounds)))
_plain("__derive_index", lambda index, start, step: start + index * step)
_plain("__not__", lambda a: Expr(ast.UnaryOp(ast.Not(), a.node)))


def _as(kind: str, value: Arg) -> Arg:
    if is_constant(value) and kind == "float" and not isinstance(value, str):
        return float(value)
    return value if kind_of(value) == kind else name(kind)(value)


pure.emit("Int", lambda x: _as("int", x), plain=True)
pure.emit("Float", lambda x: _as("float", x), plain=True)


@pure.emit("eq ne", plain=True)
def _equality(layer: Layer, args: list[Arg]) -> Arg:
    if kind_of(args[0]) == "bool" and args[1] is (layer.kernel == "aten::eq"):
        return args[0]
    return compare(
        args[0], ast.Eq if layer.kernel == "aten::eq" else ast.NotEq, args[1]
    )


def _is_positive(operand: Operand, or_zero: bool = False) -> bool:
    if isinstance(operand, Const):
        return isinstance(operand.value, int | float) and operand.value > 0
    if made := producer(operand, "aten::Float", "aten::mul", "aten::add"):
        return made.schema.plain and all(_is_positive(a, or_zero) for a in made.args)
    if unpack := producer(operand, "prim::ListUnpack"):  # of a shape
        operand = unpack.args[0]
    made = operand.producer if isinstance(operand, Value) else None
    return or_zero and made is not None and record_of(made).has(Tag.MEASURES)


def _is_divisor(value: Arg) -> bool:
    return is_constant(value) and value != 0


@pure.emit("div", plain=True)
def _divide(a: Arg, b: Arg) -> Arg:
    if _is_divisor(b):
        return code(a) / b
    is_complex = "complex" in (kind_of(a), kind_of(b))
    return _complex(np.divide(a, b)) if is_complex else ops.ratio(a, b)


@pure.emit("floordiv", plain=True)
def _floor_divide(a: Arg, b: Arg) -> Arg:
    return (
        code(a) // b if kind_of(a) == kind_of(b) == "int" else ops.floored_ratio(a, b)
    )


@pure.emit("remainder", plain=True)
def _remainder(a: Arg, b: Arg) -> Arg:
    return code(a) % b if kind_of(a) == kind_of(b) == "int" else ops.modulo(a, b)


@pure.emit("divmod", plain=True)
def _divmod(x: Arg, y: Arg) -> Arg:
    both = name("divmod") if kind_of(x) == kind_of(y) == "int" else ops.float_divmod
    return both(x, y)


@pure.emit("sqrt", plain=True)
def _sqrt(layer: Layer, a: Arg) -> Arg:
    if kind_of(a) == "complex":
        return cmath.sqrt(a)
    # A static graph has a tensor for a size, which `math.sqrt` does not take.
    return code(a) ** 0.5 if _is_positive(layer.args[0], True) else _float(np.sqrt(a))


@pure.emit("log", plain=True)
def _log(layer: Layer, args: list[Arg]) -> Arg:
    if all(map(_is_positive, layer.args)) and len(args) == 1:
        return math.log(*args)
    logarithms = [np.log(arg) for arg in args]
    result = logarithms[0] / logarithms[1] if args[1:] else logarithms[0]
    if [kind_of(arg) == "complex" for arg in args] == [True, False]:
        return ops.divide_parts(*logarithms)
    return name(layer.output.type.kind)(result)


@pure.emit("pow", plain=True)
def _power(layer: Layer, a: Arg, b: Arg) -> Arg:
    """TorchScript's `2 ** 3` is a float."""
    if layer.output.type.kind == "int":
        return code(a) ** b
    if layer.output.type.kind == "complex":
        return _complex(
            np.exp(b * np.log(a)) if kind_of(b) == "complex" else np.power(a, b)
        )
    is_small = type(b) is int and 0 <= b <= 4
    is_real = is_small or (is_constant(b) and _is_positive(layer.args[0], b >= 0))
    # Python raises where the result overflows.
    is_modest = kind_of(a) == "int" or _is_positive(layer.args[0], True)
    if is_real and abs(b) <= (4 if is_modest else 1):
        return code(_as("float", a)) ** b
    return _float(np.float_power(a, b))


@pure.emit("prim::min prim::max", plain=True)
def _extreme(layer: Layer, args: list[Arg]) -> Arg:
    function = name(layer.kernel.removeprefix("prim::"))
    items = args[0] if len(args) == 1 and isinstance(args[0], list) else args
    if len(args) == 2 and layer.output.type.kind == "float":
        # Beside NaN, TorchScript takes the second, and Python the first.
        items = items[::-1]
    result = function(*items) if len(items) > 1 else function(*args)
    is_mixed = layer.output.type.kind == "float" and "int" in map(kind_of, items)
    return _float(result) if is_mixed else result


def _on_integers(function: Callable[[int, int], int]) -> Callable[..., int | None]:
    return lambda a, b: function(a, b) if type(a) is type(b) is int else None


# What folding computes from constants. None leaves it to run time.
for _name, _computes in {
    **{
        n: getattr(operator, n)
        for n in "eq ne lt le gt ge add sub neg __and__ __or__".split()
    },
    "div": operator.truediv,
    "floordiv": _on_integers(operator.floordiv),
    "remainder": _on_integers(operator.mod),
    "mul": lambda a, b: None if list in (type(a), type(b)) else a * b,
    "sqrt": sqrt,
    "__not__": operator.not_,
    "Bool": bool,
    "Int": lambda a: None if isinstance(a, str) else int(a),
    "Float": float,
    "prim::min": min,
    "prim::max": max,
}.items():
    declare(_name, plain=True, computes=_computes)


def _times_zero(layer: Layer) -> Operand | None:
    is_whole = all(arg.type.kind == "int" for arg in layer.args)
    return const(0) if is_whole and const(0) in layer.args else None


declare("mul", plain=True, rewrite=_times_zero)
declare("add sub", plain=True, neutral=0)
declare("mul", plain=True, neutral=1, copies=neutral.beside(1, either_side=True))
declare("div", plain=True, copies=neutral.beside(1))
declare("floordiv", plain=True, copies=neutral.beside(1, whole=True))
declare("add", plain=True, copies=neutral.beside(0, either_side=True, whole=True))
declare("add", plain=True, sizes=plain_sizes.added)
declare("mul", plain=True, sizes=plain_sizes.multiplied)
declare("floordiv", plain=True, sizes=plain_sizes.divided)
declare("sub div pow sqrt log Float", plain=True, sizes=plain_sizes.computed)
declare("eq ne lt le gt ge", plain=True, sizes=plain_sizes.compared)
declare("__not__", plain=True, sizes=plain_sizes.negated)
