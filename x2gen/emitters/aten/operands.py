"""What is known, while converting, of the dtype that operands promote to."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import product
from typing import Any

from x2gen.emitters.expression import (
    Arg,
    Expr,
    cast,
    dtype_of,
    is_constant,
    is_tensor,
    kind_of,
    ops,
    paddle,
)
from x2gen.ir import dtypes
from x2gen.ir.graph import Const, Operand, Value
from x2gen.ir.types import Facts

WHOLE = ("bool", *dtypes.INTEGERS)


def promoted_dtype(*operands: Arg) -> str | None:
    tensors = [operand.facts for operand in operands if is_tensor(operand)]
    numbers = [kind_of(operand) for operand in operands if not is_tensor(operand)]
    return dtypes.result_dtype(tensors, numbers)


def have_one_dtype(*operands: Arg) -> bool:
    """Whether all are tensors, or lists of them, of one dtype. It may be unknown."""
    return all(
        isinstance(operand, Expr)
        and operand.static_type.holds_tensors
        and operand.facts.has_dtype_of(operands[0].facts)
        for operand in operands
    )


def is_among(x: Arg, allowed: Iterable[str]) -> bool:
    """Whether each dtype that a tensor can have is allowed."""
    return is_tensor(x) and x.facts.possible.issubset(allowed)


def as_tensor(operand: Arg, dtype: str | None) -> Expr:
    if is_tensor(operand):
        return cast(operand, dtype)
    return paddle.full([], operand, dtype)


def promoted(*operands: Arg, among: tuple[str, ...] = dtypes.WIDE) -> list[Expr] | None:
    """The operands as tensors of their common dtype, if it is one of `among`."""
    if have_one_dtype(*operands) and is_among(operands[0], among):
        return list(operands)
    dtype = promoted_dtype(*operands)
    return [as_tensor(o, dtype) for o in operands] if dtype in among else None


def promote_alike(a: Arg, b: Arg, among: tuple[str, ...]) -> bool:
    return is_tensor(a) and is_tensor(b) and meet_plainly(a.facts, b.facts, among)


def dtype_pairs(a: Facts, b: Facts) -> Iterable[Any]:
    """The dtypes that two tensors can have together."""
    if a.variable and b.variable and a.origin is not None and a.origin == b.origin:
        return filter(all, zip(a.variable.table, b.variable.table))
    return product(a.possible, b.possible)


def meet_plainly(a: Facts, b: Facts, among: tuple[str, ...]) -> bool:
    """Whether Paddle's operators promote two tensors as PyTorch does, to one of `among`.

    They do for any two dtypes of floats, unless a 0-dim tensor has the wider one and the
    other is not float32.
    """
    for pair in dtype_pairs(a, b):
        wider = dtypes.promote(*pair)
        known = [Facts(d, f.rank, f.min_rank) for d, f in zip(pair, (a, b))]
        is_mixed = pair[0] != pair[1] and not set(pair).isdisjoint(WHOLE)
        if is_mixed or wider not in among:
            return False
        if dtypes.result_dtype(known) != wider and set(pair) != set(dtypes.REAL):
            return False
    return True


def tensor_and_number(a: Arg, b: Arg) -> tuple[Any, Any] | None:
    """Whichever way round they are, if one is a tensor and one a real number."""
    tensor, number = (a, b) if is_tensor(a) else (b, a)
    is_real = kind_of(number) in ("int", "float", "number")
    return (tensor, number) if is_tensor(tensor) and is_real else None


def saved_number(number: Operand) -> Any:
    """Its value, if constants and the saved attributes decide it; else None."""
    if isinstance(number, Value):
        return number.facts.saved
    return number.value if isinstance(number, Const) else number.target


def converted(x: Expr, dtype: Arg) -> Expr:
    """Paddle's gradients flow on through a cast to integers, unless it is detached."""
    if is_among(x, WHOLE):
        return cast(x, dtype)
    if not is_constant(dtype):
        return ops.cast(x, dtype)
    return x.detach().astype(dtype) if dtype in WHOLE else cast(x, dtype)


def as_floating(x: Expr) -> Expr:
    """Integers and booleans become float32, as in PyTorch's float functions."""
    possible = x.facts.possible
    if possible.isdisjoint(WHOLE):
        return x
    return x.astype("float32") if possible.issubset(WHOLE) else ops.floating(x)


def dtype_like(x: Expr, asked: Arg = None) -> Arg:
    """The dtype that is asked for, or else that of `x`: by name if it is known."""
    return (dtype_of(x) or x.dtype) if asked is None else asked
