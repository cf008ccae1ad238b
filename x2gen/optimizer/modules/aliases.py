"""A layer that has several names is one layer again, under the name that the code calls."""

from __future__ import annotations

from collections import Counter, defaultdict

from x2gen.ir.program import Alias, Module, Program
from x2gen.ir.weights import Weight

_Held = frozenset[tuple[tuple[str, ...], Weight]]


def recover_aliases(program: Program) -> None:
    modules = list(program.root.walk())
    holders = Counter(w for module in modules for w in module.weights.values())
    if max(holders.values(), default=0) < 2:
        return
    used = {module.path for module in modules if module.methods}
    used.update((*module.path, name) for module, name, _ in program.member_uses())
    used = {path[:end] for path in used for end in range(len(path) + 1)}
    running: dict[_Held, list[Module]] = defaultdict(list)
    for module in modules:
        if module.path in used:
            running[_held(module)].append(module)
    found: dict[tuple[Module, str], Module] = {}
    for holder in (m for m in modules if m.path in used and not _is_container(m)):
        for name, child in holder.children.items():
            held = child.path not in used and _held(child)
            alike = (m for m in running[held] if _may_be(child, m)) if held else ()
            if target := next(iter(alike), None):
                found[holder, name] = target
    # A class that several instances share may test whether it has a child.
    own = {(m.type, n) for m in modules for n in m.children if (m, n) not in found}
    for (holder, name), target in found.items():
        if (holder.type, name) not in own:
            holder.aliases[name] = Alias(target, holder.children.pop(name))


def _held(module: Module) -> _Held:
    return frozenset(
        ((*inner.path[len(module.path) :], key), weight)
        for inner in module.walk()
        for key, weight in inner.weights.items()
    )


def _may_be(idle: Module, running: Module) -> bool:
    """An exported file gives no class for what was not called."""
    is_unnamed = "." not in idle.type.name or idle.class_name == "ModuleList"
    return bool(running.path) and (is_unnamed or idle.type == running.type)


def _is_container(module: Module) -> bool:
    return module.is_numbered or module.class_name in ("Sequential", "ModuleDict")
