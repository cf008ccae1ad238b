"""Lower one function of the IR to Python statements, from the code of its layers."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any

from x2gen.emitters.expression import assign, node
from x2gen.emitters.members import SELF
from x2gen.ir.graph import (
    ENTER,
    EXIT,
    IF,
    LOOP,
    LOOP_TESTS,
    Block,
    Exit,
    Form,
    Function,
    Layer,
    Member,
    Value,
    producer,
)
from x2gen.ir.types import BOOL, Type
from x2gen.source.roles import role_of
from x2gen.source.symbols import Symbols
from x2gen.source.trees import Body, Local, Notes, local_of, noted


@dataclass(eq=False)
class Draft:
    """A function whose variables are not yet merged or named."""

    function: Function
    params: list[Local]
    body: Body
    settings: list[ast.Attribute]  # where it reads what instances differ in


def lower(function: Function, symbols: Symbols) -> Draft:
    lowering = _Lowering(function, symbols)
    params = [lowering.define(param) for param in function.params]
    body = lowering.block(function.body, [], [])
    return Draft(function, params[bool(function.owner) :], body, lowering.settings)


class _Lowering:
    def __init__(self, function: Function, symbols: Symbols) -> None:
        self.function, self.symbols = function, symbols
        self.locals: dict[Value, Local] = {}
        self.settings: list[ast.Attribute] = []

    def define(self, value: Value) -> Local:
        local = self.locals[value] = Local(f"%{len(self.locals)}")
        local.value, local.role = value, role_of(value)
        local.kind = value.type.present.kind
        # Tracing names each tensor for the argument of the layer that it went into.
        is_noise = self.function.is_traced and value.name in ("input", "tensor")
        is_public = self.function.is_entry and value in self.function.params
        local.hint = "" if is_noise and not is_public else value.name
        return local

    def spell(self, content: Any) -> ast.expr:
        match content:
            case Value():
                return ast.Name(self.locals.get(content) or self.define(content))
            case Member(path=[name]):
                self.settings.append(ast.Attribute(SELF.node, name))
                return self.settings[-1]
            case list() if Member in map(type, content):
                return ast.List([*map(self.spell, content)])
            case Function():
                return self.symbols.function(content).node
            case Type():
                return self.symbols.annotation(content).node
            case Layer():
                return self.symbols.missing_operator(content).node
        return node(content)

    def block(self, block: Block, outputs: list[Local], carried: list[Local]) -> Body:
        body = self.layers(block.layers, carried)
        results = block.code.filled(self.spell)
        if block.exit is Exit.RETURN:
            return [*body, ast.Return(results[0])]
        body += _copies(outputs if block.exit is Exit.YIELD else carried, results)
        jumps = {Exit.BREAK: ast.Break, Exit.CONTINUE: ast.Continue}
        return [*body, jumps[block.exit]()] if block.exit in jumps else body

    def layers(self, layers: list[Layer], carried: list[Local]) -> Body:
        body: Body = []
        position = 0
        while position < len(layers):
            layer = layers[position]
            position += 1
            if layer.kernel == IF:
                body.append(self.branch(layer, carried))
            elif layer.kernel == LOOP:
                body += self.loop(layer)
            elif layer.kernel == ENTER:
                end = _end_of_context(layer, layers, position)
                target = ast.Name(self.define(layer.output))
                item = ast.withitem(layer.code.filled(self.spell)[0], target)
                body.append(
                    ast.With([item], self.layers(layers[position:end], carried))
                )
                position = end + 1
            else:
                notes = Notes(layer.code.effect, functions=layer.source.functions)
                body += [noted(s, notes) for s in layer.code.filled(self.spell)]
        return body

    def branch(self, layer: Layer, carried: list[Local]) -> ast.stmt:
        outputs = [self.define(output) for output in layer.outputs]
        then, otherwise = (self.block(b, outputs, carried) for b in layer.blocks)
        (test,) = layer.code.filled(self.spell)
        is_statement = layer.form is Form.STATEMENT and not layer.library
        is_statement &= not _is_short_circuit(layer)
        notes = Notes(
            was_expression=not is_statement and layer.form not in LOOP_TESTS,
            is_while_test=layer.form is Form.WHILE_TEST,
        )
        return noted(ast.If(test, then, otherwise), notes)

    def loop(self, loop: Layer) -> Body:
        block = loop.blocks[0]
        items, *initial = loop.code.filled(self.spell)
        item, *carried = (self.define(param) for param in block.params)
        for output, local in zip(loop.outputs, carried):
            self.locals[output] = local
            local.hint = local.hint or output.name
        body = self.block(block, [], carried)
        if loop.args[0].type.kind == "none":
            return [*_copies(carried, initial), ast.While(ast.Constant(True), body, [])]
        item.role = "i" if item.kind == "int" else "item"
        notes = Notes(
            was_expression=loop.form is Form.COMPREHENSION,
            is_counted=bool(producer(loop.args[0], "x2gen::range")),
        )
        made = noted(ast.For(ast.Name(item), items, body, []), notes)
        return [*_copies(carried, initial), made]


def _is_short_circuit(branch: Layer) -> bool:
    """An `and` or an `or`, which a saved file may place at the `if` that tests it."""
    if len(branch.outputs) != 1 or branch.output.name or branch.output.type != BOOL:
        return False
    return any(not block.layers for block in branch.blocks)


def _copies(targets: list[Local], values: list[ast.expr]) -> Body:
    """Assigned all at once, since one value may be another target."""
    pairs = [(ast.Name(t), v) for t, v in zip(targets, values) if local_of(v) != t]
    if len(pairs) < 2:
        return [assign(*pair) for pair in pairs]
    return [noted(assign(*zip(*pairs)), Notes(is_parallel=True))]


def _end_of_context(enter: Layer, layers: list[Layer], start: int) -> int:
    places = range(start, len(layers))
    ends = (
        n for n in places if layers[n].kernel == EXIT and layers[n].args == enter.args
    )
    return next(ends, len(layers))
