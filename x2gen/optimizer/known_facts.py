"""Use inferred facts: drop casts that change nothing, and settle torch's own tests."""

from __future__ import annotations

from x2gen.ir import dtypes, edit
from x2gen.ir.effects import aten
from x2gen.ir.graph import Layer, Operand, const
from x2gen.ir.program import Program
from x2gen.optimizer.simplify import simplify

_CASTS = aten("to type_as")
DROPOUTS = aten("dropout feature_dropout alpha_dropout feature_alpha_dropout")


def apply_known_facts(program: Program) -> None:
    for function in program.functions():
        size = sum(1 for _ in function.body.walk())
        edit.rewrite(function.body, _equivalent)
        if sum(1 for _ in function.body.walk()) < size:
            simplify(function)


def _equivalent(layer: Layer) -> Operand | None:
    if not layer.args or not layer.outputs or layer.schema.plain:
        return None
    kernel, x = layer.kernel, layer.args[0]
    dtype, rank = x.facts.dtype, x.facts.rank
    if kernel in _CASTS and layer.attrs.get("copy", "copy" in layer.named) is False:
        other = layer.named.get("other")
        unchanged = other is None and layer.named.get("dtype", const(None)) == const(
            None
        )
        if unchanged or other is x or (dtype and dtype == layer.output.facts.dtype):
            return None if layer.attrs.get("memory_format") and layer.must_alias else x
    if kernel == "aten::contiguous" and not layer.must_alias:
        return x
    if kernel == "prim::dtype" and dtype and layer.library:
        return const(dtypes.CODES[dtype])
    if kernel == "aten::dim" and rank is not None and layer.library:
        return const(rank)
    if kernel == "aten::is_floating_point" and dtype and layer.library:
        return const(dtype in dtypes.FLOATS)
    return None


def drop_idle_dropout(program: Program) -> None:
    """After layers are recovered: one that can never be on is not written at all."""

    def rule(layer: Layer) -> Operand | None:
        idle = layer.kernel in DROPOUTS and (
            layer.attrs.get("train") is False or layer.attrs.get("p") == 0
        )
        return layer.args[0] if idle else None

    for function in program.functions():
        edit.rewrite(function.body, rule)
