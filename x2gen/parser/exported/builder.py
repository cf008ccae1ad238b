"""Append layers to the flat graph, and remember what cutting it up will need."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import torch

from x2gen.ir import dtypes, types
from x2gen.ir.graph import Block, Const, Layer, Member, Operand, Value, const
from x2gen.ir.schema import CLONE, REQUIRED, Schema, made_schema
from x2gen.ir.source import NOWHERE, Binding, Inlined
from x2gen.ir.types import INT, TENSOR, Type
from x2gen.ir.weights import Weight
from x2gen.parser.exported.modules import Call, Stack
from x2gen.parser.signatures import read_schema

# A size that is not fixed is the text of its expression, such as `2*s0`.
Shape = tuple[int | str, ...]

_MEMORY_FORMATS = (
    torch.contiguous_format,
    torch.preserve_format,
    torch.channels_last,
    torch.channels_last_3d,
)


class Unreadable(Exception):
    """The graph holds something that the IR has no form for."""


@cache
def aten_schema(name: str) -> Schema:
    kernel, _, overload = name.partition(".")
    return read_schema(str(torch._C._get_schema(f"aten::{kernel}", overload)))


_SIZE = "size.int"


def size_layer(tensor: Operand, axis: Operand, size: Value) -> Layer:
    return Layer(aten_schema(_SIZE), [tensor, axis], [size])


def reads_size(layer: Layer | None) -> bool:
    return layer is not None and layer.schema is aten_schema(_SIZE)


class Builder:
    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.stack: Stack = ()
        self.source = NOWHERE
        self.autocast: Any = None  # the dtype, where autocast is on
        self.stacks: dict[Layer, Stack] = {}
        # In each call that has it, where None is the root, and each inlined function.
        self.names: dict[Operand, dict[Call | Inlined | None, Binding]] = {}
        self.shapes: dict[Operand, Shape] = {}
        self.expressions: dict[Operand, str] = {}  # of the numbers that are not fixed

    def binding(self, operand: Operand, call: Call | None) -> Binding:
        return self.names.get(operand, {}).get(call, Binding())

    def name_alike(self, value: Value, source: Operand) -> None:
        """`value` takes the place of `source`, in some or all of the code."""
        for scope, binding in list(self.names.get(source, {}).items()):
            self.names.setdefault(value, {}).setdefault(scope, binding)
            if isinstance(scope, Inlined):
                scope.bindings.setdefault(value, binding)

    @contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer = self.layers, self.stack, self.source
        self.layers = block.layers
        yield block
        self.layers, self.stack, self.source = outer

    def add(
        self, schema: Schema, args: list[Operand], *outputs: Value, **fields: Any
    ) -> Layer:
        layer = Layer(schema, args, list(outputs), source=self.source, **fields)
        self.layers.append(layer)
        self.stacks[layer] = self.stack
        return layer

    def plain(self, kernel: str, args: list[Any], type_: Type, **fields: Any) -> Value:
        """A prim, or an operator on Python values."""
        names = "ab"[: len(args)] if kernel.startswith("aten::") else ""
        schema = made_schema(kernel, *names, plain=True)
        operands = [self.operand(arg) for arg in args]
        return self.add(schema, operands, Value(type_), **fields).output

    def size(self, tensor: Any, axis: Any) -> Value:
        return self.aten(_SIZE, tensor, axis, gives=INT)

    def copy(self, tensor: Operand) -> Value:
        return self.add(CLONE, [tensor], Value(TENSOR)).output

    def aten(self, name: str, *args: Any, gives: Type = TENSOR) -> Value:
        schema = aten_schema(name)
        return self.add(schema, self.bind(schema, args, {}), Value(gives)).output

    def bind(self, schema: Schema, args: Any, named: dict[str, Any]) -> list[Operand]:
        """Every argument, in the order of the schema."""
        rest = [named.get(a.name, a.default) for a in schema.arguments[len(args) :]]
        given = [None if value is REQUIRED else value for value in (*args, *rest)]
        return [self.operand(v, a.type) for v, a in zip(given, schema.arguments)]

    def operand(self, value: Any, wanted: Type = types.ANY) -> Operand:
        """Constants take the form that they have in TorchScript."""
        if isinstance(value, Value | Const | Member):
            return value
        if isinstance(value, Weight):
            made = self.plain("prim::Constant", [], TENSOR, weight=value)
            made.facts = value.facts
            return made
        wanted = wanted.args[0] if wanted.kind == "union" else wanted
        if isinstance(value, list | tuple):
            return self.sequence(value, wanted)
        if isinstance(value, torch.device):
            return Const("cpu", types.DEVICE)
        if wanted == types.FLOAT and type(value) is int:
            return const(float(value))
        return const(_plain_constant(value))

    def sequence(self, values: Any, wanted: Type) -> Operand:
        items = [self.operand(v, (*wanted.args, types.ANY)[0]) for v in values]
        if wanted.kind != "list":
            wanted = types.list_of(items[0].type if items else types.ANY)
        constants = [item.value for item in items if isinstance(item, Const)]
        if len(constants) == len(items):
            return Const(constants, wanted)
        return self.plain("prim::ListConstruct", items, wanted, is_fixed=True)


def _plain_constant(value: Any) -> Any:
    if isinstance(value, torch.dtype) and dtypes.name_of(value) in dtypes.CODES:
        return dtypes.CODES[dtypes.name_of(value)]
    if isinstance(value, torch.memory_format):
        return _MEMORY_FORMATS.index(value)
    if value is torch.strided or value is torch.sparse_coo:
        return int(value is torch.sparse_coo)
    if value is None or isinstance(value, int | float | complex | str):
        return value
    raise Unreadable(f"Paddle has nothing for {value}")
