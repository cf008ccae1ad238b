"""Drop the attributes that no code reads or sets."""

from __future__ import annotations

from x2gen.ir import edit
from x2gen.ir.graph import Member
from x2gen.ir.program import Module, Program


def drop_unused_attributes(program: Program) -> None:
    """Constants that were folded away need no place in the class."""
    used: set[tuple[Module, str]] = set()
    for function in program.functions():
        if not isinstance(function.owner, Module):
            continue
        for operand in edit.operands(function.body):
            if isinstance(operand, Member) and operand.path:
                used.add((function.owner.descend(operand.path[:-1]), operand.path[-1]))
        for layer in function.body.walk():
            if layer.kernel in ("prim::GetAttr", "prim::SetAttr"):
                if isinstance(layer.args[0], Member):
                    if isinstance(layer.args[0].target, Module):
                        used.add((layer.args[0].target, layer.name))
    for module in program.root.walk():
        kept = module.attributes.items()
        module.attributes = {k: v for k, v in kept if (module, k) in used}
