"""Find the modules that only pass a value through their children, and the idle ones."""

from __future__ import annotations

import re
from collections import defaultdict

from x2gen.ir import edit
from x2gen.ir.graph import Member, Operand
from x2gen.ir.program import Module, Program, Stock

IDENTITY = "nn.Identity"
_MANY = 6


def recover_identities(program: Program) -> None:
    """Torch's layers that have nothing left to do, such as a padding by 0."""
    idle = [m for m in list(program.root.walk())[1:] if _only_passes_on(m)]
    uses = program.member_uses() if any(m.attributes for m in idle) else ()
    read = {m for m, name, is_own in uses if name in m.attributes and not is_own}
    for module in idle:
        if module not in read:
            module.stock = Stock(IDENTITY)


def _only_passes_on(module: Module) -> bool:
    is_bare = not (module.stock or module.weights or module.children or module.aliases)
    if not (is_bare and module.is_library and list(module.methods) == ["forward"]):
        return False
    body = module.methods["forward"].body
    return not body.layers and len(body.params) == 2 and body.results == body.params[1:]


def recover_containers(program: Program) -> None:
    reached: set[Module] = set()
    for function in program.functions():
        for operand in edit.operands(function.body):
            if isinstance(operand, Member) and isinstance(function.owner, Module):
                module = function.owner
                for name in operand.path:
                    module = module.children.get(name, module)
                    reached.add(module)
        for layer in function.body.walk():
            reached.update(callee.owner for callee in layer.callees)
    for module in reversed(list(program.root.walk())):
        idle = [
            name for name, child in module.children.items() if _is_idle(child, reached)
        ]
        for name in idle:
            child = module.children[name]
            if module.is_numbered:  # the others keep their numbers
                child.stock, child.methods, child.children = Stock(IDENTITY), {}, {}
            else:
                del module.children[name]
    _mark_series(program.root)
    for module in program.root.walk():
        module.is_chain = _is_chain(module)


def _mark_series(root: Module) -> None:
    """Children `b1`, `b2` and so on, if they are many, or more in some instances."""
    kin: dict[str, list[Module]] = defaultdict(list)
    for module in list(root.walk())[1:]:
        if not (module.stock or module.aliases) and _counts_children(module):
            kin[module.type.name].append(module)
    for modules in kin.values():
        counts = {len(module.children) for module in modules}
        if max(counts) >= (_MANY if len(counts) == 1 else 3):
            for module in modules:
                module.is_series = True


def unmark_idle_series(program: Program) -> None:
    """Where no loop runs over them, `self.conv1` reads better than `self["conv1"]`."""
    series = [module for module in program.root.walk() if module.is_series]
    bodies = (function.body for function in program.functions()) if series else ()
    layers = (layer for body in bodies for layer in body.walk() if not layer.callees)
    read = (getattr(arg, "target", None) for layer in layers for arg in layer.args)
    looped = {held.type.name for held in read if isinstance(held, Module)}
    for module in series:
        module.is_series = module.type.name in looped


def _counts_children(module: Module) -> bool:
    names = list(module.children)
    first = re.fullmatch(r"([a-zA-Z]\w*?)([01])", names[0]) if names else None
    if not first or len({child.type.name for child in module.children.values()}) > 1:
        return False
    return names == [f"{first[1]}{int(first[2]) + n}" for n in range(len(names))]


def _is_idle(module: Module, reached: set[Module]) -> bool:
    """Never called, with nothing to keep: tracing leaves `Identity` so."""
    return not any(
        m in reached
        or m.weights
        or m.aliases
        or any(f.is_entry and f.body.layers for f in m.methods.values())
        for m in module.walk()
    )


def _is_chain(module: Module) -> bool:
    forward = module.methods.get("forward")
    if not forward or len(forward.params) != 2 or not module.children:
        return False
    if not (module.is_list or module.class_name == "Sequential") or forward.defaults:
        return False
    expected = [
        name
        for name, child in module.children.items()
        if child.methods.get("forward")
        and len(child.methods["forward"].params) == 2
        or not (child.stock and child.stock.name == IDENTITY)
    ]
    value: Operand = forward.params[1]
    if len(forward.body.layers) != len(expected):
        return False
    for name, layer in zip(expected, forward.body.layers):
        child = module.children[name]
        if layer.name != "forward" or layer.args != [
            Member((name,), child.type, child),
            value,
        ]:
            return False
        value = layer.output
    return forward.body.results == [value]
