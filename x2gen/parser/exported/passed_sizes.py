"""Pass a feature map's height and width from the layer that made it, as the source does.

Export computes each size from those of the model's inputs. A block that has only the
flattened map would be passed the image's sizes, and work through every stride again.
"""

from __future__ import annotations

from collections import defaultdict
from itertools import product
from typing import NamedTuple

from x2gen.ir.graph import Block, Const, Layer, Operand, Value, const
from x2gen.ir.source import Inlined
from x2gen.parser.exported.builder import Builder, size_layer
from x2gen.parser.exported.modules import Stack
from x2gen.parser.exported.sizes import is_arithmetic


class _Holder(NamedTuple):
    """The first layer that is given a tensor with some size, in a method or at all."""

    layer: Layer
    tensor: Operand
    axis: int


def pass_sizes(builder: Builder, body: Block) -> None:
    if any("//" in text for text in builder.expressions.values()):
        _Passing(builder).run(body)


class _Passing:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.holders: dict[tuple[Stack | None, object], _Holder] = {}
        # Whether the tensors that a method has so far have the size.
        self.held: set[tuple[Stack, object]] = set()
        self.made: dict[tuple[Stack, object], Value] = {}
        self.before: dict[Layer, list[Layer]] = defaultdict(list)

    def run(self, body: Block) -> None:
        readers = defaultdict(list)
        for layer in body.layers:
            for arg in layer.args:
                readers[arg].append(self.host(layer))
        for layer in body.layers:
            host = self.host(layer)
            if host == self.builder.stacks[layer] and not is_arithmetic(layer):
                for tensor in layer.args:
                    for axis, size in enumerate(self.builder.shapes.get(tensor, ())):
                        for key in ((host, size), (None, size)):
                            self.holders.setdefault(key, _Holder(layer, tensor, axis))
                layer.args = [self.local(x, layer) if host else x for x in layer.args]
            for tensor in layer.outputs:
                shape = self.builder.shapes.get(tensor, ())
                self.held.update(product(readers[tensor], shape))
        for added in self.before.values():
            added.sort(key=lambda layer: layer.attrs.get("dim", len(body.layers)))
        body.layers = [x for own in body.layers for x in (*self.before[own], own)]

    def host(self, layer: Layer) -> Stack:
        """Without the calls of torch's own layers."""
        stack = self.builder.stacks[layer]
        while stack and stack[-1].module.is_library:
            stack = stack[:-1]
        return stack

    def local(self, size: Operand, user: Layer) -> Operand:
        text, host = self.builder.expressions.get(size, ""), self.builder.stacks[user]
        step = size.producer if isinstance(size, Value) else None
        if "//" not in text or not step or self.follows(size, host):
            return size
        is_area = step.kernel == "aten::mul"
        scopes = [*(host[:depth] for depth in reversed(range(len(host)))), None]
        holders = (self.holders.get((scope, text)) for scope in scopes)
        if not is_area and (holder := next(filter(None, holders), None)):
            read = size_layer(holder.tensor, const(holder.axis), Value(size.type))
            return self.added(read, size, holder.layer)
        if is_arithmetic(step):
            args = [self.local(arg, user) for arg in step.args]
            if args != list(step.args):
                return self.added(
                    Layer(step.schema, args, [Value(size.type)]), size, user
                )
        return size

    def follows(self, size: Operand, host: Stack, steps: int = 1) -> bool:
        """Whether the method has it, or gets it in one step, as it does `height // 7`."""
        if (host, self.builder.expressions.get(size)) in self.held:
            return True
        step = size.producer if isinstance(size, Value) else None
        if not (steps and step and is_arithmetic(step)):
            return isinstance(size, Const)
        return all(self.follows(arg, host, steps - 1) for arg in step.args)

    def added(self, layer: Layer, size: Operand, user: Layer) -> Value:
        """The result of `layer`, which stands for `size` from `user` on."""
        builder = self.builder
        stack, text = builder.stacks[user], builder.expressions[size]
        if (stack, text) not in self.made:
            builder.stacks[layer], layer.source = stack, user.source
            builder.name_alike(layer.output, size)
            builder.expressions[layer.output] = text
            own = builder.binding(size, (None, *stack)[-1])
            names = builder.names.get(size, {}).items()
            known = (own, *(b for scope, b in names if not isinstance(scope, Inlined)))
            layer.output.name = next((b.name for b in known if b.name), "")
            self.before[user].append(layer)
            self.made[stack, text] = layer.output
        return self.made[stack, text]
