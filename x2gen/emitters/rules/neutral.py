"""When an operator's result is only a copy of one operand."""

from __future__ import annotations

from collections.abc import Callable

from x2gen.ir import dtypes
from x2gen.ir.graph import Const, Layer, Operand

Rule = Callable[[Layer], "Operand | None"]


def beside(number: int, either_side: bool = False, whole: bool = False) -> Rule:
    """The operand that meets `number`, if it keeps its type. `// 1` needs a `whole` one."""

    def copied(layer: Layer) -> Operand | None:
        sides = layer.args[:2], layer.args[1::-1]
        for x, other in sides[: 1 + either_side]:
            if isinstance(other, Const) and other.value == number:
                return x if _keeps_type(layer, x, whole) else None
        return None

    return copied


def _keeps_type(layer: Layer, x: Operand, whole: bool) -> bool:
    if x.type != layer.output.type:
        return False
    if x.type.kind != "tensor":
        return x.type.kind == "int" or (x.type.kind == "float" and not whole)
    is_whole = x.facts.possible.issubset(dtypes.INTEGERS)
    # Even a product with 1 turns a complex infinity into NaN.
    is_real = x.facts.possible.isdisjoint(dtypes.COMPLEXES)
    return x.facts.has_dtype_of(layer.output.facts) and (is_whole if whole else is_real)
