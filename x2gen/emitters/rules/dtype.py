"""The ways in which a result's dtype follows from the arguments.

A rule reads only the arguments' types, constants and facts, and knows only concrete
dtypes. Inference tries it on each possible one to find a dtype variable.
"""

from __future__ import annotations

from collections.abc import Callable

from x2gen.ir import dtypes
from x2gen.ir.graph import Const, Layer, item_facts
from x2gen.ir.types import TENSOR, Facts, list_of

Rule = Callable[[Layer], "str | None"]


def same(layer: Layer) -> str | None:
    return layer.args[0].facts.dtype


def fixed(dtype: str) -> Rule:
    return lambda layer: dtype


def floating(rule: Rule) -> Rule:
    def made(layer: Layer) -> str | None:
        dtype = rule(layer)
        return "float32" if dtype and dtypes.category(dtype) < 2 else dtype

    return made


def promoted(start: int = 0, stop: int = 2) -> Rule:
    def made(layer: Layer) -> str | None:
        args = [arg for arg in layer.args[start:stop] if arg.type.kind != "none"]
        if any(arg.type.kind == "union" and arg.type.holds_tensors for arg in args):
            return None
        tensors = [arg.facts for arg in args if arg.type.kind == "tensor"]
        scalars = [arg.type.kind for arg in args if arg.type.kind != "tensor"]
        return dtypes.result_dtype(tensors, scalars)

    return made


def asked_or(rule: Rule) -> Rule:
    """The `dtype` argument, where one is given."""

    def made(layer: Layer) -> str | None:
        given = layer.named.get("dtype")
        if given is None or given.type.kind == "none":
            return rule(layer)
        if isinstance(given, Const):
            return dtypes.BY_CODE.get(given.value)
        return None if given.type.kind == "union" else given.facts.dtype

    return made


def summed(layer: Layer) -> str | None:
    dtype = same(layer)
    return "int64" if dtype and dtypes.category(dtype) < 2 else dtype


def divided(layer: Layer) -> str | None:
    mode = layer.named.get("rounding_mode")
    if mode is None or mode.type.kind == "none":
        return floating(promoted())(layer)
    return promoted()(layer) if mode.type.kind == "str" else None


def converted(layer: Layer) -> str | None:
    other = layer.named.get("other")
    return other.facts.dtype if other else asked_or(same)(layer)


def joined(layer: Layer) -> str | None:
    items = item_facts(layer.args[0])
    return dtypes.result_dtype([Facts(f.dtype, 1) for f in items])


def of_scalars(*names: str) -> Rule:
    def made(layer: Layer) -> str | None:
        given = [arg.type for name, arg in layer.named.items() if name in names]
        kinds = {[*type_.walk()][-1].kind for type_ in given}
        if not kinds or kinds - dtypes.SCALAR_DTYPES.keys():
            return None
        return max(map(dtypes.SCALAR_DTYPES.__getitem__, kinds), key=dtypes.category)

    return made


def either_operand(layer: Layer) -> str | None:
    """For operators that need the same dtype on both sides."""
    return same(layer) or layer.args[1].facts.dtype


def boxed(layer: Layer) -> str | None:
    return {"int": "int64", "float": "float64", "bool": "bool"}.get(
        layer.args[0].type.kind
    )


def of_floats(layer: Layer) -> str | None:
    """For operators that promote, or that widen integers, but leave one float dtype be."""
    lists = [item_facts(arg) for arg in layer.args if arg.type == list_of(TENSOR)]
    given = [arg.facts for arg in layer.args if arg.type == TENSOR]
    found = {facts.dtype for facts in sum(lists, given)}
    return found.pop() if len(found) == 1 and found <= set(dtypes.FLOATS) else None


def spectrum(layer: Layer) -> str | None:
    dtype = floating(same)(layer)
    is_wide = dtype in (*dtypes.REAL, *dtypes.COMPLEXES)
    return dtypes.promote(dtype, "complex64") if dtype and is_wide else None


def part(rule: Rule) -> Rule:
    """The dtype of the real part."""

    def made(layer: Layer) -> str | None:
        dtype = rule(layer)
        return dict(zip(dtypes.COMPLEXES, dtypes.REAL)).get(dtype or "", dtype)

    return made


real = part(same)
