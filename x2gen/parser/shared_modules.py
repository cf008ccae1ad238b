"""A module with several parents is loaded as one copy for each, sharing its tensors."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from x2gen.ir.program import Module


def copy_under(
    owner: Module, shared: Module, is_free: Callable[[Module], bool]
) -> Module | None:
    """Without weights, a like module of another name could differ in its settings.

    It serves only if it is an item of a list that `is_free` of any code of its own.
    """
    wanted = outline(shared)
    has_weights = any(module.weights for module in shared.walk())
    items = owner.children.values() if owner.is_numbered else ()
    copies = (
        m
        for m in list(owner.walk())[1:]
        if outline(m) == wanted
        if has_weights or m.path[-1] == shared.path[-1] or (m in items and is_free(m))
    )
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


def outline(module: Module) -> list[object]:
    return [(m.type, m.weights, list(m.children)) for m in module.walk()]
