"""Whether anything could tell a new tensor from a view of the one that it copies."""

from __future__ import annotations

from functools import cache

from x2gen.analysis import effects
from x2gen.analysis.grad_modes import GradModes
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir.graph import Block, Layer, Operand, Value, function_of
from x2gen.ir.program import Program
from x2gen.ir.subscript import ASSIGN


class Copying:
    def __init__(self, program: Program) -> None:
        layers = [layer for f in program.functions() for layer in f.body.walk()]
        self.is_watched = any(
            record_of(layer).has(Tag.BY_IDENTITY | Tag.READS_STRIDES)
            or effects.reshapes(layer)
            for layer in layers
        )
        self.is_written = any(map(_writes_tensor, layers))
        self.modes = cache(GradModes)

    def is_unseen(self, copy: Layer, x: Operand) -> bool:
        if x.type.kind != "tensor":
            return True
        if self.is_watched:
            return False
        is_spent = self.is_spent(x, copy)
        if self.is_written:
            return is_spent and self.is_only_read(copy.output, copy)
        return is_spent or self.is_only_read(copy.output, copy)

    def is_spent(self, x: Operand, user: Layer | Block) -> bool:
        """Whether `x` has memory of its own, which only `user` ever sees."""
        maker = x.producer if isinstance(x, Value) else None
        place = user.parent if isinstance(user, Layer) else user
        if not maker or maker.parent is not place or x.uses != [user]:  # type: ignore[union-attr]
            return False
        if not self.in_one_mode(maker, user):
            return False
        if maker.callees:
            bodies = [callee.body for callee in maker.callees]
            return not any(l.blocks for b in bodies for l in b.layers) and all(
                body.results and self.is_spent(body.results[0], body) for body in bodies
            )
        if maker.schema.plain or effects.acts(maker):
            return False
        return all(self.is_spent(base, maker) for base in effects.aliased(maker))

    def is_only_read(self, value: Value, maker: Layer | Block) -> bool:
        """Whether it, and each view of it, only goes into new tensors."""
        for user in value.uses:
            if isinstance(user, Block) or not self.in_one_mode(maker, user):
                return False
            if user.callees:
                parts = [
                    (param, callee.body)
                    for callee in user.callees
                    for param, arg in zip(callee.params, user.args)
                    if arg is value and not callee.backward
                ]
                if not parts or not all(self.is_only_read(*part) for part in parts):
                    return False
            elif effects.acts(user) or (user.schema.plain and not user.is_fixed):
                return False
            elif user.is_fixed or value in effects.aliased(user):
                if not all(self.is_only_read(view, user) for view in user.outputs):
                    return False
        return True

    def in_one_mode(self, a: Layer | Block, b: Layer | Block) -> bool:
        """A copy that is made without gradients has no history."""
        modes = self.modes(function_of(a))
        return modes.region(a) is modes.region(b)


def _writes_tensor(layer: Layer) -> bool:
    targets = effects.written(layer)
    return layer.schema is ASSIGN or any(t.type.kind == "tensor" for t in targets)
