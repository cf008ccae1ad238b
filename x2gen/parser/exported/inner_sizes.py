"""Let each method read the sizes that no input has from a tensor of its own.

Export reads such a size once, from the first tensor that has it, and shares all that is
computed from it. The first block of a list would hand those on to the others.
"""

from __future__ import annotations

from collections import defaultdict

from x2gen.ir.graph import Block, Layer, Operand, Value, const
from x2gen.ir.types import INT
from x2gen.parser.exported.builder import Builder, reads_size, size_layer
from x2gen.parser.exported.modules import Stack, common_stack
from x2gen.parser.exported.sizes import is_arithmetic


def read_sizes_anew(builder: Builder, body: Block) -> None:
    _Reading(builder, body).run(body)


class _Reading:
    def __init__(self, builder: Builder, body: Block) -> None:
        self.builder = builder
        # The sizes that follow from a computed tensor, and the layers that gave each so far.
        self.inner: dict[Operand, list[Layer]] = {}
        ways: dict[object, list[Layer]] = defaultdict(list)
        self.tensors: dict[tuple[Stack, object], list[tuple[Value, int]]]
        self.tensors = defaultdict(list)
        self.passing = self.tensors.copy()  # of which a method is no user itself
        self.made: dict[tuple[Stack, Operand], Operand] = {}
        self.done: dict[Layer, None] = {}
        for layer in body.layers:
            values = [arg for arg in layer.args if type(arg) is Value]
            if reads_size(layer) or is_arithmetic(layer):
                is_read = reads_size(layer) and any(v.producer for v in values)
                if is_read or any(v in self.inner for v in values):
                    known = ways[builder.expressions.get(layer.output, layer)]
                    known.append(layer)
                    self.inner[layer.output] = list(known)
                continue
            for tensor in values:
                for axis, size in enumerate(builder.shapes.get(tensor, ())):
                    self.tensors[builder.stacks[layer], size].append((tensor, axis))
                    for stack in self.passed_through(tensor, layer):
                        self.passing[stack, size].append((tensor, axis))

    def passed_through(self, tensor: Value, user: Layer) -> list[Stack]:
        """The calls that get it from one callee, and give it to another or return it."""
        stacks = self.builder.stacks
        made, used = stacks.get(tensor.producer, ()), stacks[user]  # type: ignore[arg-type]
        start = len(common_stack(made, used))
        return [s[:n] for s in (made, used) for n in range(start, len(s))]

    def run(self, body: Block) -> None:
        for layer in body.layers if self.inner else ():
            if not any(output in self.inner for output in layer.outputs):
                layer.args = [self.local(arg, layer) or arg for arg in layer.args]
            self.done[layer] = None
        kept: list[Layer] = []
        for layer in reversed(self.done or body.layers):
            if (
                layer.outputs
                and layer.output in self.inner
                and not layer.output.readers
            ):
                layer.args = []
            else:
                kept.append(layer)
        body.layers = kept[::-1]

    def local(self, size: Operand, user: Layer) -> Operand | None:
        """What the user's method can work out for itself."""
        key = self.builder.stacks[user], size
        if size not in self.inner:
            return size
        if key not in self.made and self.is_returned(size, key[0]):
            self.made[key] = self.read_again(self.inner[size][-1], user) or size
        for step in () if key in self.made else self.inner[size]:
            if found := self.made.get((key[0], step.output)) or self.anew(step, user):
                self.made[key] = self.made[key[0], step.output] = found
                break
        return self.made.get(key)

    def is_returned(self, size: Operand, stack: Stack) -> bool:
        """By a callee, as a patch embedding gives its height and width."""
        maker = self.builder.stacks[self.inner[size][-1]]
        return maker != stack and maker[: len(stack)] == stack

    def holders(self, step: Layer, user: Layer) -> list[tuple[Value, int]]:
        """The tensors so far in the user's method that have the size which `step` gives."""
        key = self.builder.stacks[user], self.builder.expressions.get(step.output)
        found = (*self.tensors[key], *self.passing[key])
        return [h for h in found if h[0].producer in self.done or not h[0].producer]

    def read_again(self, step: Layer, user: Layer) -> Operand | None:
        for tensor, axis in self.holders(step, user):
            return self.added(size_layer(tensor, const(axis), Value(INT)), step, user)
        return None

    def anew(self, step: Layer, user: Layer) -> Operand | None:
        is_own = self.builder.stacks[step] == self.builder.stacks[user]
        if reads_size(step):
            is_held = (tensor is step.args[0] for tensor, _ in self.holders(step, user))
            return (
                step.output if is_own and any(is_held) else self.read_again(step, user)
            )
        args = [self.local(arg, user) for arg in step.args]
        if None in args:
            return None
        if is_own and args == step.args:
            return step.output
        again = Layer(step.schema, [*filter(None, args)], [Value(step.output.type)])
        return self.added(again, step, user)

    def added(self, layer: Layer, step: Layer, user: Layer) -> Value:
        """The result of `layer`, which stands for that of `step`."""
        builder, stack = self.builder, self.builder.stacks[user]
        value, layer.source = layer.output, step.source
        builder.stacks[layer], self.done[layer] = stack, None
        builder.name_alike(value, step.output)
        value.name = builder.binding(step.output, (None, *stack)[-1]).name
        if expression := builder.expressions.get(step.output):
            builder.expressions[value] = expression
        return value
