"""Give each layer and block its `code`, from the emitters."""

from __future__ import annotations

import ast
from typing import Any

from x2gen.analysis import effects
from x2gen.emitters import dispatch
from x2gen.emitters.emitter import Unsupported
from x2gen.emitters.expression import (
    Arg,
    Expr,
    NotConstant,
    assign,
    node,
    paddle,
    statement,
)
from x2gen.emitters.language.references import NAMING, PART, Scope, constant, refer
from x2gen.emitters.members import SELF, Members
from x2gen.ir.code import Code, Effect, Slot
from x2gen.ir.graph import (
    ENTER,
    EXIT,
    UNDEFINED,
    Block,
    Const,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    fixed_items,
    prim,
)
from x2gen.ir.program import Program, held_tensors
from x2gen.ir.schema import kernels
from x2gen.ir.types import DTYPE
from x2gen.ir.weights import Weight

_READ_ITEMS = kernels("prim::min prim::max")


def spell_layers(program: Program) -> None:
    members = Members(program)
    for function in program.functions(skip=members.is_ready_made):
        spell(program, function, members)
        for default in function.defaults.values():
            if not isinstance(default, Weight) and any(held_tensors(default)):
                reason = "it holds several tensors"
                program.refuse(function, prim("a default argument", []), reason)


def spell(program: Program, function: Function, members: Members) -> None:
    _Speller(program, Scope(function, members)).block(function.body)


class _Speller:
    def __init__(self, program: Program, scope: Scope) -> None:
        self.program, self.scope, self.function = program, scope, scope.function
        self.same: dict[Value, ast.expr] = {}  # the values that need no variable
        if self.function.owner:
            self.same[self.function.params[0]] = SELF.node

    def arg(self, operand: Operand, expand: bool = False, settle: bool = False) -> Arg:
        """`expand` shows a fixed list's items; `settle` reads attributes right now."""
        if isinstance(operand, Const):
            return constant(None if operand is UNDEFINED else operand.value)
        if isinstance(operand, Member):
            if settle and _is_setting(operand.target):
                return operand.target
            owner = self.function.owner
            tree = self.scope.members.access(SELF, owner, operand.path).node
        elif expand and (items := fixed_items(operand)) is not None:
            return [self.arg(item, expand, settle) for item in items]
        else:
            tree = self.same.get(operand) or refer(operand).node
        return Expr(tree, operand.type, operand.facts)

    def block(self, block: Block) -> None:
        for layer in block.layers:
            if layer.blocks or layer.kernel in (ENTER, EXIT):
                layer.code = Code(node(self.arg(arg)) for arg in layer.args)
                for inner in layer.blocks:
                    self.block(inner)
            else:
                layer.code = Code(self.statements(layer), _effect(layer))
        block.code = Code(node(self.arg(result)) for result in block.results)

    def statements(self, layer: Layer) -> list[ast.stmt]:
        try:
            result = self.build(layer)
        except Unsupported as error:
            result = self.unsupported(layer, str(error))
        if result is NotImplemented:  # a later layer does its work
            return []
        if layer.kernel == PART:
            self.same[layer.output] = node(result)
            return []
        if isinstance(result, ast.stmt):
            for output in layer.outputs:
                self.same[output] = node(self.arg(layer.args[0]))
            return [result]
        if layer.name == "__init__" and isinstance(layer.args[0], Value):
            if layer.args[0] not in self.function.params[:1]:
                self.same.update(dict.fromkeys(layer.outputs, node(None)))
                return [assign(refer(layer.args[0]), result)]
        if not layer.outputs:
            return [statement(result)]
        if len(layer.outputs) > 1 and isinstance(result, tuple):
            return [s for pair in zip(layer.outputs, result) for s in self.bind(*pair)]
        if len(layer.outputs) > 1 or layer.kernel.endswith("Unpack"):
            return [assign(tuple(map(refer, layer.outputs)), result)]
        return self.bind(layer.output, result)

    def unsupported(self, layer: Layer, reason: str) -> Expr:
        if self.program.allows_missing and layer.kernel not in NAMING:
            return refer(layer)(*(self.arg(arg, expand=True) for arg in layer.args))
        self.program.refuse(self.function, layer, reason)
        return Expr(node(None))

    def bind(self, value: Value, result: Arg) -> list[ast.stmt]:
        tree = node(result)
        if isinstance(tree, Slot) and isinstance(tree.content, Value):
            self.same[value] = tree
            return []
        return [assign(refer(value), tree)]

    def build(self, layer: Layer) -> Any:
        if layer.kernel in NAMING:
            return NAMING[layer.kernel](self.scope, layer, *map(self.arg, layer.args))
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


def _as_paddle_dtype(operand: Operand, arg: Arg) -> Arg:
    """Paddle's calls take a dtype's name, but a dtype does not equal its name."""
    if not isinstance(operand, Const) or DTYPE not in operand.type.walk():
        return arg
    return (
        [getattr(paddle, a) for a in arg] if type(arg) is list else getattr(paddle, arg)
    )


def _is_setting(value: Any) -> bool:
    """A mutable value may have changed since it was stored."""
    if isinstance(value, tuple):
        return all(map(_is_setting, value))
    return isinstance(value, int | float | str)


def _effect(layer: Layer) -> Effect:
    if effects.has_effect(layer):
        return Effect.WRITES
    if layer.callees or layer.schema.random:
        return Effect.STATEFUL
    reads_state = layer.kernel == "prim::GetAttr" or not layer.args
    is_mutable = any(arg.type.is_mutable for arg in layer.args)
    return Effect.READS if reads_state or is_mutable else Effect.PURE
