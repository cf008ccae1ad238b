"""Lower one function of the IR to Python statements, one for each layer."""

from __future__ import annotations

import ast
from dataclasses import dataclass
from typing import Any

from x2gen.analysis import effects
from x2gen.emitters import dispatch
from x2gen.emitters.emitter import Unsupported
from x2gen.emitters.expression import (
    Arg,
    Expr,
    NotConstant,
    assign,
    name,
    node,
    paddle,
    statement,
)
from x2gen.ir.graph import (
    IF,
    LOOP,
    LOOP_TESTS,
    UNDEFINED,
    Block,
    Const,
    Exit,
    Form,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    fixed_items,
    producer,
)
from x2gen.ir.program import Program
from x2gen.ir.schema import kernels
from x2gen.ir.types import BOOL, DTYPE
from x2gen.source.members import Members
from x2gen.source.roles import role_of
from x2gen.source.structure import STRUCTURAL, Scope
from x2gen.source.symbols import Symbols
from x2gen.source.trees import Body, Effect, Local, local_of, mark

SELF = name("self")


@dataclass
class Draft:
    """A function whose variables are not yet merged or named."""

    function: Function
    params: list[Local]
    body: Body


def lower(
    function: Function, program: Program, members: Members, symbols: Symbols
) -> Draft:
    lowering = _Lowering(function, program, Scope(function, members, symbols))
    params = [lowering.define(param) for param in function.params]
    if function.owner:
        lowering.values[function.params[0]] = SELF.node
        del params[0]
    return Draft(function, params, lowering.block(function.body, [], []))


class _Lowering:
    def __init__(self, function: Function, program: Program, scope: Scope) -> None:
        self.function, self.program, self.scope = function, program, scope
        self.values: dict[Value, ast.expr] = {}
        self.count = 0

    def define(self, value: Value) -> Local:
        self.count += 1
        local = Local(f"%{self.count}")
        local.kind, local.role = value.type.kind, role_of(value)
        # Tracing names each tensor for the argument of the layer that it went into.
        is_noise = self.function.is_traced and value.name in ("input", "tensor")
        is_public = self.function.is_entry and value in self.function.params
        local.hint = "" if is_noise and not is_public else value.name
        self.values[value] = ast.Name(local)
        return local

    def arg(self, operand: Operand, expand: bool = False, settle: bool = False) -> Arg:
        """`expand` shows a fixed list's items; `settle` reads attributes right now."""
        if isinstance(operand, Const):
            known = None if operand is UNDEFINED else operand.value
            return self.scope.symbols.constant(known)
        if isinstance(operand, Member):
            if settle and _is_setting(operand.target):
                return operand.target
            tree = self.scope.members.access(
                SELF, self.function.owner, operand.path
            ).node
        elif expand and (items := fixed_items(operand)) is not None:
            return [self.arg(item, expand, settle) for item in items]
        else:
            tree = self.values[operand]
        return Expr(tree, operand.type, operand.facts)

    def block(self, block: Block, outputs: list[Local], carried: list[Local]) -> Body:
        body = self.layers(block.layers, carried)
        results = [node(self.arg(result)) for result in block.results]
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
            elif layer.kernel == "prim::Enter":
                end = _end_of_context(layer, layers, position)
                target = ast.Name(self.define(layer.output))
                item = ast.withitem(node(self.arg(layer.args[0])), target)
                body.append(
                    ast.With([item], self.layers(layers[position:end], carried))
                )
                position = end + 1
            else:
                body += [mark(s, effect=_effect(layer)) for s in self.operation(layer)]
        return body

    def branch(self, layer: Layer, carried: list[Local]) -> ast.stmt:
        outputs = [self.define(output) for output in layer.outputs]
        then, otherwise = (self.block(b, outputs, carried) for b in layer.blocks)
        test = node(self.arg(layer.args[0]))
        is_statement = layer.form is Form.STATEMENT and not layer.library
        is_statement &= not _is_short_circuit(layer)
        style = "statement" if is_statement else "expression"
        style = layer.form.value if layer.form in LOOP_TESTS else style
        return mark(ast.If(test, then, otherwise), style=style)

    def loop(self, loop: Layer) -> Body:
        block = loop.blocks[0]
        items, *initial = (node(self.arg(arg)) for arg in loop.args)
        item, *carried = (self.define(param) for param in block.params)
        for output, local in zip(loop.outputs, carried):
            self.values[output] = ast.Name(local)
            local.hint = local.hint or output.name
        body = self.block(block, [], carried)
        if loop.args[0].type.kind == "none":
            return [*_copies(carried, initial), ast.While(ast.Constant(True), body, [])]
        item.role = "i" if item.kind == "int" else "item"
        is_statement = loop.form is not Form.COMPREHENSION
        made = mark(ast.For(ast.Name(item), items, body, []), is_statement=is_statement)
        mark(made, is_counted=bool(producer(loop.args[0], "x2gen::range")))
        return [*_copies(carried, initial), made]

    def operation(self, layer: Layer) -> Body:
        try:
            result = self.build(layer)
        except Unsupported as error:
            result = self.unsupported(layer, str(error))
        if result is NotImplemented:  # a later layer does its work
            self.values.update(dict.fromkeys(layer.outputs, ast.Constant(None)))
            return []
        if isinstance(result, ast.stmt):
            for output in layer.outputs:
                self.values[output] = node(self.arg(layer.args[0]))
            return [result]
        if layer.name == "__init__" and isinstance(layer.args[0], Value):
            self.values.update(dict.fromkeys(layer.outputs, ast.Constant(None)))
            if layer.args[0] not in self.function.params[:1]:
                return [assign(ast.Name(self.define(layer.args[0])), result)]
        if not layer.outputs:
            return [statement(result)]
        if len(layer.outputs) > 1 and isinstance(result, tuple):
            return [s for pair in zip(layer.outputs, result) for s in self.bind(*pair)]
        if len(layer.outputs) > 1 or layer.kernel.endswith("Unpack"):
            targets = tuple(ast.Name(self.define(output)) for output in layer.outputs)
            return [assign(targets, result)]
        return self.bind(layer.output, result)

    def unsupported(self, layer: Layer, reason: str) -> Expr:
        if self.program.allows_missing and layer.kernel not in STRUCTURAL:
            args = (self.arg(operand, expand=True) for operand in layer.args)
            return self.scope.symbols.missing_operator(layer)(*args)
        self.program.refuse(self.function, layer, reason)
        return Expr(ast.Constant(None))

    def bind(self, value: Value, result: Arg) -> Body:
        if isinstance(result, Expr) and local_of(result.node):
            self.values[value] = result.node
            return []
        return [assign(ast.Name(self.define(value)), result)]

    def build(self, layer: Layer) -> Any:
        if layer.kernel in STRUCTURAL:
            args = [self.arg(operand) for operand in layer.args]
            return STRUCTURAL[layer.kernel](self.scope, layer, *args)
        expand = not layer.schema.plain or layer.kernel in _READ_ITEMS
        for settle in (False, True):
            args = [self.arg(operand, expand, settle) for operand in layer.args]
            if layer.schema.plain:
                args = list(map(_as_paddle_dtype, layer.args, args))
            try:
                return dispatch.build(layer, args)
            except NotConstant:
                continue
        unknown = [k for k, v in layer.inputs.items() if v.type.kind != "tensor"]
        raise Unsupported(f"{' or '.join(unknown) or 'an argument'} must be a constant")


_READ_ITEMS = kernels("prim::min prim::max")


def _as_paddle_dtype(operand: Operand, arg: Arg) -> Arg:
    """Paddle's calls take a dtype's name, but a dtype does not equal its name."""
    if not isinstance(operand, Const) or DTYPE not in operand.type.walk():
        return arg
    return (
        [getattr(paddle, a) for a in arg] if type(arg) is list else getattr(paddle, arg)
    )


def _is_short_circuit(branch: Layer) -> bool:
    """An `and` or an `or`, which a saved file may place at the `if` that tests it."""
    if len(branch.outputs) != 1 or branch.output.name or branch.output.type != BOOL:
        return False
    return any(not block.layers for block in branch.blocks)


def _is_setting(value: Any) -> bool:
    """A mutable value may have changed since it was stored."""
    if isinstance(value, tuple):
        return all(map(_is_setting, value))
    return isinstance(value, int | float | str)


def _copies(targets: list[Local], values: list[ast.expr]) -> Body:
    """Assigned all at once, since one value may be another target."""
    pairs = [(ast.Name(t), v) for t, v in zip(targets, values) if local_of(v) != t]
    if len(pairs) < 2:
        return [assign(*pair) for pair in pairs]
    return [mark(assign(*zip(*pairs)), is_parallel=True)]


def _end_of_context(enter: Layer, layers: list[Layer], start: int) -> int:
    for position in range(start, len(layers)):
        if (
            layers[position].kernel == "prim::Exit"
            and layers[position].args == enter.args
        ):
            return position
    return len(layers)


def _effect(layer: Layer) -> Effect:
    if effects.has_effect(layer):
        return Effect.WRITES
    if layer.callees or layer.schema.random:
        return Effect.STATEFUL
    reads_state = layer.kernel == "prim::GetAttr" or not layer.args
    is_mutable = any(arg.type.is_mutable for arg in layer.args)
    return Effect.READS if reads_state or is_mutable else Effect.PURE
