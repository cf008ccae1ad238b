"""Find the modules that only pass a value through their children, and the idle ones."""

from __future__ import annotations

from x2gen.ir import edit
from x2gen.ir.graph import Member, Operand
from x2gen.ir.program import Module, Program, Stock

IDENTITY = "nn.Identity"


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
        module.is_chain = _is_chain(module)


def _is_idle(module: Module, reached: set[Module]) -> bool:
    """Never called, with nothing to keep: tracing leaves `Identity` so."""
    return not any(
        m in reached
        or m.weights
        or any(f.is_entry and f.body.layers for f in m.methods.values())
        for m in module.walk()
    )


def _is_chain(module: Module) -> bool:
    forward = module.methods.get("forward")
    if not forward or len(forward.params) != 2 or not module.children:
        return False
    if (
        not (module.is_numbered or module.class_name == "Sequential")
        or forward.defaults
    ):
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
