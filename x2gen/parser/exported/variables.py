"""Recover the names of variables from the source lines that export keeps.

A file has one line for each `forward` that a node ran in. An assignment names what its
line makes, and a line that reads one unknown name and one unknown value pairs them.
"""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import torch

from x2gen.ir.source import Binding, Inlined, is_inside_torch

NAMING = "x2gen_naming"  # the entry of a node's `meta`, where a capture has left one

_FRAME = re.compile(r'File "(.*)", line (\d+), in (.*)(?:\n {4}(.*))?')
_TARGETS = re.compile(r"([\w., ]+?) [-+*/]?= ")
_NO_TENSORS = frozenset("self torch nn F np math None True False".split())
_MEASURES = frozenset("shape size dim ndim dtype device".split())


@dataclass
class Naming:
    """How the source knows a node's result."""

    # By the key of a module's call in `nn_module_stack`, or by an inlined function.
    bindings: dict[Any, Binding] = field(default_factory=dict)
    functions: tuple[Inlined, ...] = ()  # that it ran in, below its module's method
    line: str = ""  # the text of the innermost one that is known
    numbers: dict[str, float] = field(default_factory=dict)  # in that call's variables
    sizes: tuple[tuple[str, int], ...] = ()  # on its line, and read from a tensor


class _Frame(NamedTuple):
    file: str
    line: str
    function: str
    text: str
    key: Any = None  # of the module's call, if this is its own method


class _Line(NamedTuple):
    targets: tuple[str, ...]
    value: ast.expr | None  # None where the statement goes on in other lines


def namings(nodes: list[Any]) -> dict[Any, Naming]:
    if any(NAMING in node.meta for node in nodes):
        return {node: node.meta.get(NAMING) or Naming() for node in nodes}
    found = {node: Naming() for node in nodes}
    frames = _frames([node for node in nodes if node.op == "call_function"])
    for node, own in frames.items():
        found[node].line = own[-1].text
    if frames:
        _Function(found, frames, list(frames), 0).read()
    return found


def _frames(nodes: list[Any]) -> dict[Any, list[_Frame]]:
    frames = {}
    for node in nodes:
        traced = node.args[0] if node.target is operator.getitem else node
        text = traced.meta.get("stack_trace") or ""
        own = [_Frame(*frame) for frame in _FRAME.findall(text)]
        keys = list(traced.meta.get("nn_module_stack", {}))
        methods = [n for n, frame in enumerate(own) if frame.function == "forward"]
        # With a `forward` too many, only the root's is sure.
        for depth, key in zip(methods, keys if len(keys) == len(methods) else keys[:1]):
            own[depth] = own[depth]._replace(key=key)
        if own and not isinstance(node.meta.get("val"), torch.SymInt):
            frames[node] = own
    return frames


class _Function:
    """One run of a function, which made `nodes`. It is at `depth` in their frames."""

    def __init__(
        self,
        found: dict[Any, Naming],
        frames: dict[Any, list[_Frame]],
        nodes: list[Any],
        depth: int,
        method: Any = None,
    ) -> None:
        self.found, self.frames, self.nodes, self.depth = found, frames, nodes, depth
        first = frames[nodes[0]][depth]
        self.scope = first.key or Inlined(first.function, first.file, nodes[0].name)
        self.method = first.key or method  # that it is, or is inlined in
        self.is_known = not is_inside_torch(first.file)
        self.made = set(nodes)
        self.holds: dict[str, Any] = {}  # the node in each variable

    def read(self) -> None:
        if isinstance(self.scope, Inlined):
            for node in self.nodes:
                self.found[node].functions += (self.scope,)
        for frame, group in groupby(self.nodes, lambda n: self.frames[n][self.depth]):
            line, nodes = _parsed(frame.text), list(group)
            runs = [list(run) for _, run in groupby(nodes, self.callee)]
            # A loop may run one line several times in a row.
            is_repeated = line.value and len(_calls(line.value)) == 1
            is_repeated = is_repeated and all(self.callee(run[0]) for run in runs)
            for part in [[run] for run in runs] if is_repeated else [runs]:
                self.statement(frame, line, part)

    def callee(self, node: Any) -> object:
        inner = self.frames[node][self.depth + 1 :]
        return inner and (inner[0].key, inner[0].file, inner[0].function)

    def statement(self, frame: _Frame, line: _Line, runs: list[list[Any]]) -> None:
        nodes = [node for run in runs for node in run]
        if line.value and self.is_known:
            self.name_operands(line.value, nodes)
        for run in runs:
            if self.callee(run[0]):
                _Function(
                    self.found, self.frames, run, self.depth + 1, self.method
                ).read()
                self.place_arguments(line.value, run)
            elif len(runs) == 1 and (name := _plain_call(line.value)):
                for node in run:
                    called = Inlined(name, frame.file, nodes[0].name)
                    self.found[node].functions += (called,)
        if self.is_known:
            for target in line.targets:
                self.holds.pop(target, None)
            for target, node in self.results(line, nodes):
                self.bind(target, node)

    def bind(self, name: str, node: Any) -> None:
        if name != "_":
            self.holds[name] = node
            self.learn(node, self.scope, name=name)
            if node in self.made and self.method:
                self.found[node].bindings.setdefault(self.method, Binding(name))

    def learn(self, node: Any, scope: Any, **known: Any) -> None:
        bindings = self.found[node].bindings
        is_given = scope is not self.scope or node not in self.made
        bindings[scope] = replace(
            bindings.get(scope, Binding(is_given=is_given)), **known
        )

    def name_of(self, node: Any) -> str:
        return self.found[node].bindings.get(self.scope, Binding()).name

    def name_operands(self, value: ast.expr, nodes: list[Any]) -> None:
        unknown = [node for node in _inputs(nodes) if not self.name_of(node)]
        read = {n: sure for n, sure in _reads(value).items() if n not in self.holds}
        for node in list(unknown):
            elsewhere = [b.name for b in self.found[node].bindings.values()]
            elsewhere += [node.name] * (node.op == "placeholder" and not self.depth)
            if name := next((name for name in elsewhere if name in read), ""):
                self.bind(name, node)
                unknown.remove(node)
                del read[name]
        names = [name for name, sure in read.items() if sure] or list(read)
        # A second name for a known value would be taken for the unknown one.
        is_aliased = any(
            self.name_of(node) and self.name_of(node) not in _reads(value)
            for node in _inputs(nodes)
        )
        if len(unknown) == len(names) == 1 and not is_aliased:
            self.bind(names[0], unknown[0])

    def place_arguments(self, value: ast.expr | None, run: list[Any]) -> None:
        key = self.frames[run[0]][self.depth + 1].key
        calls = [c for c in _calls(value) if key and _is_call_of(c, key, run[0])]
        if len(calls) != 1:
            return
        inputs = _inputs(run)
        given: list[tuple[str | None, ast.expr]] = [
            (None, arg) for arg in calls[0].args
        ]
        given += [(keyword.arg, keyword.value) for keyword in calls[0].keywords]
        nodes = [self.holds.get(getattr(arg, "id", "")) for _, arg in given]
        rest = [node for node in inputs if node not in nodes]
        if len(rest) == 1 and None in nodes:
            nodes[nodes.index(None)] = rest[0]
        for index, node in reversed(list(enumerate(nodes))):
            if node in inputs:
                self.learn(node, key, place=(index,))
                if given[index][0] and node not in rest:
                    self.learn(node, key, name=given[index][0])

    def results(self, line: _Line, nodes: list[Any]) -> list[tuple[str, Any]]:
        """The targets of which it is sure what they get."""
        targets, inside, last = line.targets, set(nodes), nodes[-1]
        if len(targets) == 1:
            is_part = last.target is operator.getitem or isinstance(line.value, _LISTS)
            used = [node for node in nodes if node.users.keys() - inside]
            # Later lines read an idle cast's result in place of its operand.
            used = [n for n in used if n is last or not n.name.startswith("to")]
            return [(targets[0], used[0])] if len(used) == 1 and not is_part else []
        ends = [node for node in nodes if inside.isdisjoint(node.users)]
        if all(node.target is operator.getitem for node in ends):
            whole = last.args[0]
            if len(whole.meta.get("val") or ()) == len(targets):
                return [(targets[n.args[1]], n) for n in ends if n.args[0] is whole]
        # A callee may return its results in another order than it made them.
        if isinstance(line.value, ast.Tuple) and len(ends) == len(targets):
            return list(zip(targets, ends))
        return [
            (binding.name, node)
            for node in nodes
            for binding in self.found[node].bindings.values()
            if binding.name in targets and node.users.keys() - inside
        ]


_LISTS = (ast.List, ast.ListComp, ast.Tuple, ast.Dict)


@lru_cache(1024)
def _parsed(text: str) -> _Line:
    found = _TARGETS.match(text)
    names = [name.strip() for name in found[1].split(",")] if found else []
    names = [name.removeprefix("self.") for name in names]
    targets = tuple(names) if all(map(str.isidentifier, names)) else ()
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        match ast.parse(text).body:
            case [ast.AugAssign(target=ast.Name(name), op=op, value=value)]:
                return _Line(targets, ast.BinOp(ast.Name(name), op, value))
            case [ast.Assign(value=value) | ast.Return(value=value)]:
                return _Line(targets, value)
            case [ast.Expr(value=ast.Call() as value)]:
                return _Line(targets, value)
    return _Line(targets, None)


def _calls(value: ast.expr | None) -> list[ast.Call]:
    return [n for n in ast.walk(value) if isinstance(n, ast.Call)] if value else []


def _is_call_of(call: ast.Call, key: str, node: Any) -> bool:
    path = node.meta.get("nn_module_stack", {}).get(key, [""])[0].split(".")
    is_item = isinstance(call.func, ast.Name | ast.Subscript) and path[-1].isdigit()
    return is_item or getattr(call.func, "attr", "") == path[-1]


def _plain_call(value: ast.expr | None) -> str:
    """The function, where the line does nothing but call one of the user's."""
    match value:
        case ast.Call(
            ast.Name(name) | ast.Attribute(ast.Name("self"), name), args, named
        ):
            given = [*args, *(keyword.value for keyword in named)]
            if all(type(a) in (ast.Name, ast.Constant, ast.Attribute) for a in given):
                return name
    return ""


def _reads(value: ast.expr) -> dict[str, bool]:
    """The variables that may be tensors, and whether each is used as one usually is."""
    names: dict[str, bool] = {}
    for name, is_sure in _operands(value, False):
        if name not in _NO_TENSORS:
            names[name] = names.get(name, False) or is_sure
    return names


def _operands(node: ast.AST, is_sure: bool) -> Iterator[tuple[str, bool]]:
    if isinstance(node, ast.Name):
        yield node.id, is_sure
    elif isinstance(node, ast.Attribute):
        if node.attr not in _MEASURES:
            yield from _operands(node.value, True)
    elif isinstance(node, ast.Subscript):
        if not isinstance(node.slice, ast.Constant):  # else it may be a tuple's item
            yield from _operands(node.value, False)
        yield from _operands(node.slice, False)
    elif isinstance(node, ast.Call):
        holder = ast.unparse(node.func).partition(".")[0]
        takes_tensor = holder in _NO_TENSORS or isinstance(node.func, ast.Name)
        if not isinstance(node.func, ast.Name):
            yield from _operands(node.func, False)
        for index, arg in enumerate([*node.args, *node.keywords]):
            yield from _operands(arg, takes_tensor and not index)
    else:
        for child in ast.iter_child_nodes(node):
            yield from _operands(child, False)


def _inputs(nodes: list[Any]) -> list[Any]:
    """The tensors that they read from earlier lines. Weights have no variable."""
    inside = set(nodes)
    return [
        given
        for given in dict.fromkeys(x for node in nodes for x in node.all_input_nodes)
        if given not in inside and isinstance(given.meta.get("val"), torch.Tensor)
        if not (given.op == "placeholder" and re.match("[pbc]_", given.name))
    ]
