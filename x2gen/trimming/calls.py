"""Run each use that `model.py` makes of the helpers.

A number or a flag counts as any of its type, so that the user can edit it.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from typing import Any

from x2gen.emitters.members import SELF, Members
from x2gen.ir.code import Slot
from x2gen.ir.graph import Function, Layer, Member, Value, fixed_items
from x2gen.ir.program import Module, Program
from x2gen.ir.types import Facts, Type
from x2gen.source.trees import walk
from x2gen.trimming.cases import (
    ANYTHING,
    FRACTION,
    SIZE,
    Cases,
    Closure,
    Exactly,
    Lookup,
    Passed,
    Series,
    Some,
    SomeLayer,
    either,
    exactly,
    one,
    tensors,
)
from x2gen.trimming.expressions import Evaluator
from x2gen.trimming.running import Machine
from x2gen.trimming.syntax import counted, parameters

# In a static graph, a number that follows from a free size is a tensor.
_COMPUTED = {
    "int": SIZE,
    "float": FRACTION,
    "bool": one(Some("bool")) | tensors(["bool"], False),
    "str": one(Some("str")),
    "none": exactly(None),
}


def run_uses(
    machine: Machine, uses: dict[ast.AST, str], program: Program, members: Members
) -> None:
    """`uses` has the helper of each call in `model.py`, and of each other mention."""
    spelled, wanted = set(), set(uses.values())
    for function in program.functions(skip=members.is_ready_made):
        for layer in function.body.walk():
            for call in (n for n in walk(*layer.code.trees) if type(n) is ast.Call):
                if (name := _helper_name(call.func)) in wanted:
                    spelled.add(_outline(name, call))
                    read = _members_read(function, layer, members)
                    _Caller(machine, read).value(call)
    layers: dict[str, list[ast.Call]] = {}
    for use, name in uses.items():
        tree = machine.helpers[name].tree
        if not isinstance(use, ast.Call):
            machine.forget(machine.named(name))
        elif isinstance(tree, ast.ClassDef):
            layers.setdefault(name, []).append(use)
        elif _outline(name, use) not in spelled or getattr(use, "is_setup", False):
            machine.forget(machine.named(name))
    for name, calls in layers.items():
        modules = program.root.walk()
        made = [m for m in modules if m.stock and m.stock.name == f"ops.{name}"]
        _run_layers(machine, name, calls, made, members)


def uses_in(text: str, aliases: Iterable[str]) -> dict[ast.AST, str]:
    found: dict[ast.AST, str] = {}

    def visit(node: Any, is_setup: bool) -> None:
        target = node.func if isinstance(node, ast.Call) else node
        if name := _helper_name(target, aliases):
            found[node], node.is_setup = name, is_setup
        is_setup |= isinstance(node, ast.FunctionDef) and node.name == "__init__"
        for child in ast.iter_child_nodes(node):
            if not (name and child is target):
                visit(child, is_setup)

    visit(ast.parse(text), False)
    return found


def _helper_name(node: ast.AST, aliases: Iterable[str] = ("ops",)) -> str:
    is_one = (
        isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in aliases
    )
    return node.attr if is_one else ""  # type: ignore[attr-defined]


def _outline(name: str, call: ast.Call) -> object:
    return name, len(call.args), *(keyword.arg for keyword in call.keywords)


def _members_read(function: Function, layer: Layer, members: Members) -> dict[str, Any]:
    operands = [item for arg in layer.args for item in fixed_items(arg) or [arg]]
    return {
        _dotted(members.access(SELF, function.owner, operand.path).node): operand
        for operand in operands
        if isinstance(operand, Member) and operand.type.kind in ("tensor", *_COMPUTED)
    }


def _dotted(node: Any) -> str:
    if isinstance(node, ast.Attribute):
        return f"{_dotted(node.value)}.{node.attr}"
    return getattr(node, "id", str(id(node)))


def _held(type_: Type, facts: Facts) -> Cases:
    if type_.kind == "tensor":
        return tensors(facts.possible, True if facts.min_rank else None)
    if type_.kind == "union":
        return either(_held(option, facts) for option in type_.args)
    if type_.kind == "list":
        return one(Series(_held(type_.args[0], facts)))
    return _COMPUTED.get(type_.kind, ANYTHING)


def _literal(value: Any) -> Cases:
    if isinstance(value, list | tuple):
        return one(Series(either(map(_literal, value)), type(value).__name__))
    if isinstance(value, int | float):
        return one(Some(type(value).__name__))
    return exactly(value) if isinstance(value, str) else ANYTHING


class _Caller(Evaluator):
    """Reads the expressions of `model.py`."""

    def __init__(self, machine: Machine, members: dict[str, Member]) -> None:
        super().__init__(machine)
        self.members, self.helpers = members, machine.helpers

    def value(self, node: Any) -> Cases:
        content = node.content if isinstance(node, Slot) else None
        match content or self.members.get(_dotted(node)) or node:
            case Member(type=type_) if type_.kind in ("int", "float", "bool", "str"):
                return one(Some(type_.kind))
            case Value(type=type_, facts=facts) | Member(type=type_, facts=facts):
                return _held(type_, facts)
            case _ if isinstance(node, Slot):
                return _literal(content)
            case ast.Constant(value):
                return _literal(value)
            case ast.List(items) | ast.Tuple(items):
                item = either(part for parts in self.spread(items) for part in parts)
                return one(Series(item, type(node).__name__.lower()))
            case ast.Name(name):
                is_known = name in ("paddle", "F", "math", "list")
                return super().value(node) if is_known else ANYTHING
            case ast.Attribute() if _helper_name(node) in self.helpers:
                return self.machine.named(node.attr)
            case ast.Lambda() | ast.ListComp() | ast.DictComp() | ast.GeneratorExp():
                names = map(_helper_name, ast.walk(node))
                return self.machine.forget(
                    *map(self.machine.named, filter(None, names))
                )
        return super().value(node)


def _run_layers(
    machine: Machine,
    name: str,
    calls: list[ast.Call],
    modules: list[Module],
    members: Members,
) -> None:
    tree: Any = machine.helpers[name].tree
    methods = {getattr(part, "name", ""): part for part in tree.body}
    forward: Any = methods.get("forward")
    inputs = [list(_inputs(module)) for module in modules]
    is_plain = forward and len(forward.args.args) == 2 and tree not in machine.opaque
    if not (is_plain and modules and all(inputs)):
        machine.forget(machine.named(name))
        return
    machine.open(tree, but=forward)
    machine.found.run.add(tree)
    init = methods.get("__init__")
    settings = {tuple(_kept(machine, tree, init, c)) if init else () for c in calls}
    for module, given in zip(modules, inputs):
        weights = [
            (key, _held(Type("tensor"), weight.facts))
            for own, weight in module.weights.items()
            for key in members.keys(module, own)
        ]
        # Paddle's layers keep a setting under its name, after an underscore.
        numbers = [
            (f"_{setting.name}", _literal(0) | _literal(0.0))
            for setting in (module.stock.settings if module.stock else ())
            if type(setting.value) is float and not init
        ]
        for kept in settings:
            layer = one(SomeLayer((*weights, *numbers, *kept)))
            machine.call(one(Closure(forward)), Passed((layer, either(given))))


def _inputs(module: Module) -> Iterator[Cases]:
    for method in module.methods.values():
        for param in method.params[1:]:
            yield _held(param.type, param.facts)


def _kept(
    machine: Machine, tree: ast.ClassDef, init: ast.FunctionDef, call: ast.Call
) -> Iterator[tuple[str, Cases]]:
    """The attributes that hold an argument of this call, as it came."""
    if ast.Starred in map(type, call.args) or not all(k.arg for k in call.keywords):
        return
    read = _Caller(machine, {}).value
    named = [formal.arg for formal, _ in parameters(init.args)][1:]
    given = dict(zip(named, map(read, call.args)))
    given |= {str(keyword.arg): read(keyword.value) for keyword in call.keywords}
    if init.args.kwarg:
        further = [(Exactly(k, "str"), v) for k, v in given.items() if k not in named]
        given[init.args.kwarg.arg] = one(Lookup(tuple(further)))
    binds = counted([init])[1]
    stores = [
        _dotted(n) for n in ast.walk(tree) if type(getattr(n, "ctx", 0)) is ast.Store
    ]
    for line in (line for line in init.body if isinstance(line, ast.Assign)):
        sides = (
            getattr(side, "elts", [side]) for side in (line.targets[0], line.value)
        )
        for place, name in (map(_dotted, pair) for pair in zip(*sides)):
            is_copy = name in given and binds[name] == stores.count(place) == 1
            if is_copy and place.startswith("self."):
                yield place.removeprefix("self."), given[name]
