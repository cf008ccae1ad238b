"""Drop the attributes that no code reads or sets."""

from __future__ import annotations

from x2gen.ir.program import Program


def drop_unused_attributes(program: Program) -> None:
    """Constants that were folded away need no place in the class."""
    used = {(module, name) for module, name, _ in program.member_uses()}
    for module in program.root.walk():
        kept = module.attributes.items()
        module.attributes = {k: v for k, v in kept if (module, k) in used}
