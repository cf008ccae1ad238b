"""Which tensors' gradients must see a write that is made in shared memory."""

from __future__ import annotations

from functools import cached_property

from x2gen.analysis.observers import Observers
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir.graph import Block, Function, Layer, Operand, Value
from x2gen.optimizer.memory.chains import Chains


class Histories:
    def __init__(self, facts: Observers, chains: Chains) -> None:
        self._facts, self._chains = facts, chains
        self._function = facts.function

    def to_tell(
        self, write: Layer, targets: list[Operand], seen: list[Operand], overlaps: bool
    ) -> list[list[Operand]]:
        """Each written tensor, and then the others. `overlaps` is of the parameters."""
        facts, found = self._facts, []
        for target in () if facts.modes.is_off(write) else targets:
            history = self._history(target)
            others = {v for v in seen if overlaps or history & self._history(v)}
            if facts.outlives_call(facts.reach([target])):
                others.update(v for v in history if self._is_base_in_scope(v, write))
            if overlaps:
                others.update(p for p in self._function.params if p.type.holds_tensors)
            # A callee tells its own arguments.
            others.difference_update(write.args if write.callees else [target])
            if others:
                found.append([target, *sorted(others, key=self._place)])
        return found

    def _history(self, start: Operand) -> set[Operand]:
        """All that it may be a view of, back to where it was detached."""
        pending, found = [start], set()
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                if isinstance(value, Value) and not self._is_detached(value):
                    pending += self._facts.sources.get(value, ())
                    pending += self._facts.stored_in(value)
        return found

    def _is_detached(self, value: Value) -> bool:
        layers = [value.producer] if value.producer else []
        for callee in layers[0].callees if layers else ():
            bases = map(self._chains.base, self._facts.inner[callee].results)
            layers += filter(None, (getattr(base, "producer", None) for base in bases))
        return any(record_of(layer).has(Tag.DETACHES) for layer in layers)

    def _is_base_in_scope(self, value: Operand, write: Layer) -> bool:
        if not isinstance(value, Value) or value in self._function.params:
            return value.type.holds_tensors
        layer = value.producer
        if not layer or self._facts.sources.get(value):
            return False
        outer: Layer | Block | Function | None = write
        while isinstance(outer, Layer | Block) and outer is not layer.parent:
            outer = outer.parent
        return outer is layer.parent and self._order[value] < self._order[write]

    def _place(self, value: Operand) -> tuple[int, tuple[str, ...]]:
        return self._order.get(value, -1), getattr(value, "path", ())

    @cached_property
    def _order(self) -> dict[Operand | Layer, int]:
        parts: list[Operand | Layer] = [*self._function.params]
        for layer in self._function.body.walk():
            inner = (param for block in layer.blocks for param in block.params)
            parts += [layer, *inner, *layer.outputs]
        return {part: place for place, part in enumerate(parts)}
