"""Whether anything could tell a new tensor from a view of the one that it copies."""

from __future__ import annotations

from functools import cache, cached_property
from typing import Any

from x2gen.analysis import effects
from x2gen.analysis.bits import Bits
from x2gen.analysis.grad_modes import GradModes
from x2gen.analysis.spread import Spread
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import dtypes
from x2gen.ir.graph import Block, Exit, Function, Layer, Operand, Value, function_of
from x2gen.ir.program import Program
from x2gen.ir.subscript import ASSIGN


class Copying:
    def __init__(self, program: Program) -> None:
        self.program = program
        layers = [x for f in program.functions() for x in f.body.walk()]
        self.is_watched = any(
            record_of(layer).has(Tag.BY_IDENTITY | Tag.READS_STRIDES)
            or effects.reshapes(layer)
            for layer in layers
        )
        self.targets = [target for layer in layers for target in _written(layer)]
        self.modes = cache(GradModes)

    @cached_property
    def sites(self) -> dict[Function, list[tuple[Function, Layer]]]:
        return self.program.call_sites()

    @cached_property
    def memory(self) -> _Memory:
        return _Memory(self.program)

    @cached_property
    def written(self) -> Bits[object]:
        return self.memory.joined(map(self.memory.get, self.targets))

    def is_written(self, x: Operand) -> bool:
        return bool(self.targets and self.memory.get(x) & self.written)

    def is_unseen(self, copy: Layer, x: Operand) -> bool:
        if x.type.kind != "tensor":
            return True
        if self.is_watched:
            return False
        is_spent = self.is_spent(x, copy)
        if self.is_written(copy.output):
            return is_spent and _can_be_overwritten(x)
        return is_spent or (
            not self.is_written(x) and self.is_only_read(copy.output, copy)
        )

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
        pending, seen = [(value, maker)], {value}
        for value, maker in pending:
            for user in value.uses:
                further = self.passed_on(value, user)
                if further is None or not self.in_one_mode(maker, user):
                    return False
                pending += (pair for pair in further if pair[0] not in seen)
                seen.update(pair[0] for pair in further)
        return True

    def passed_on(self, value: Value, user: Layer | Block) -> list[Any] | None:
        """The values that then show it, each with its maker. None if those are unknown."""
        if isinstance(user, Block):
            return self.receivers(value, user) or None
        if user.callees:
            return [
                (param, callee.body)
                for callee in user.callees
                for param, arg in zip(callee.params, user.args)
                if arg is value and not callee.backward
            ] or None
        if effects.acts(user) or (user.schema.plain and not user.is_fixed):
            return None
        is_view = user.is_fixed or value in effects.aliased(user)
        return [(view, user) for view in user.outputs if is_view]

    def receivers(self, result: Value, block: Block) -> list[tuple[Value, Layer]]:
        """What a branch's or a function's result becomes. Empty if that is not known."""
        holder, function = block.parent, function_of(block)
        if block.exit is Exit.YIELD and isinstance(holder, Layer):
            pairs = zip(block.results, holder.outputs)
            return [(made, holder) for own, made in pairs if own is result]
        if block.exit is not Exit.RETURN or not function or function.is_entry:
            return []
        calls = [] if function.backward else self.sites[function]
        return [(call.output, call) for _, call in calls]

    def in_one_mode(self, a: Layer | Block, b: Layer | Block) -> bool:
        """A copy that is made without gradients has no history."""
        modes = self.modes(function_of(a))
        return modes.region(a) is modes.region(b)


class _Memory(Spread[Bits[object]]):
    """The layers that may have allocated a tensor. All other memory counts as one."""

    def __init__(self, program: Program) -> None:
        nothing: Bits[object] = Bits()
        super().__init__(nothing, nothing.only([None]))
        functions = list(program.functions())
        backwards = [f.backward for f in functions if f.backward]
        self.solve(functions, [*backwards, *(f for f in functions if f.is_entry)])

    def join(self, a: Bits[object], b: Bits[object]) -> Bits[object]:
        return a | b

    def compute(self, layer: Layer, args: list[Bits[object]]) -> list[Bits[object]]:
        own = self.foreign if layer.weight else self.nothing.only([layer])
        shared = self.joined(map(self.get, effects.aliased(layer)))
        return [own | shared] * len(layer.outputs)


def _written(layer: Layer) -> list[Operand]:
    targets = [t for t in effects.written(layer) if t.type.holds_tensors]
    tensors = [t for t in targets if t.type.kind == "tensor" or not layer.schema.plain]
    return layer.args[:1] if layer.schema is ASSIGN else tensors


def _can_be_overwritten(x: Operand) -> bool:
    """It is no view, and the backward pass does not need it."""
    maker = x.producer if isinstance(x, Value) else None
    if not maker or maker.callees or effects.aliased(maker):
        return False
    is_whole = x.facts.possible.issubset(dtypes.INTEGERS)
    return is_whole or record_of(maker).has(Tag.FORGETS | Tag.FORGETS_RESULT)
