"""A module with several parents is loaded as one copy for each, sharing its tensors."""

from __future__ import annotations

from collections.abc import Iterable

from x2gen.ir.program import Module


def copy_under(owner: Module, shared: Module) -> Module | None:
    copies = (m for m in owner.walk() if m is not owner and _are_copies(m, shared))
    return min(copies, key=lambda m: m.path[-1] != shared.path[-1], default=None)


def is_wrapper(owner: Module, given: Iterable[Module]) -> bool:
    """Whether it is small, and runs a layer that it is only lent, as `residual` does in
    `self.residual(x, lambda x: self.attention(x))`. It runs inline in its caller."""
    lent = (
        w for module in given for part in module.walk() for w in part.weights.values()
    )
    is_small = not any(child.children for child in owner.children.values())
    return is_small and not all(map(owner.member_for, lent))


def free_name(owner: Module, shared: Module) -> str:
    """For a module that its owner was only lent."""
    name = shared.path[-1]
    while name.isdigit() or name in owner.children or name in owner.weights:
        name = f"shared_{name}"
    return name


def _are_copies(a: Module, b: Module) -> bool:
    """Whether `a` may stand for `b`. Another without weights could differ in settings."""

    def outline(module: Module) -> list[object]:
        return [(m.type, m.weights, list(m.children)) for m in module.walk()]

    has_weights = any(module.weights for module in a.walk())
    return outline(a) == outline(b) and (has_weights or a.path[-1] == b.path[-1])
