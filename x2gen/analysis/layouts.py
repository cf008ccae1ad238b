"""Which tensors may have a memory layout that Paddle does not keep.

`reshape` and `contiguous` give a view or a copy, by their input's strides. Views have
the same strides in both frameworks. But PyTorch lays out the result of `x.t() + 1`
like its transposed input, where Paddle always makes it contiguous.
"""

from __future__ import annotations

from x2gen.analysis import effects
from x2gen.analysis.spread import Spread
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir.graph import Function, Layer, Operand, Value, function_of

_PLAIN, _PERMUTED, _UNCERTAIN = range(3)


class Layouts(Spread[int]):
    def __init__(
        self, functions: list[Function], permuted: Value | None = None
    ) -> None:
        """The model's inputs are taken to have their axes in order, but for `permuted`."""
        super().__init__(_PLAIN, _PLAIN)
        if permuted:
            self.define(permuted, _PERMUTED)
        self.solve(functions, [])

    def is_uncertain(self, operand: Operand) -> bool:
        return self.get(operand) == _UNCERTAIN

    def join(self, a: int, b: int) -> int:
        return max(a, b)

    def compute(self, layer: Layer, args: list[int]) -> list[int]:
        return [_after(layer, self.joined(args))] * len(layer.outputs)


def _after(layer: Layer, level: int) -> int:
    record = record_of(layer)
    if layer.attrs.get("memory_format") in (2, 3):  # channels last
        return _UNCERTAIN
    # PyTorch computes with the batch second, and so do the recurrent helpers.
    if layer.attrs.get("batch_first") and not record.has(Tag.RECURS):
        return _UNCERTAIN
    if record.has(Tag.PERMUTES) or _has_batch_first(layer):
        return max(level, _PERMUTED)
    if record.has(Tag.DENSE_RESULT):
        return _PLAIN
    copies = not effects.aliased(layer) or record.has(Tag.CASTS)
    return _UNCERTAIN if copies and level else level


def _has_batch_first(layer: Layer) -> bool:
    """An operator, or the ready-made layer that it stands for."""
    if layer.kernel != "x2gen::ready_made":
        return bool(layer.attrs.get("batch_first"))
    settings = function_of(layer).owner.stock.settings  # type: ignore[union-attr]
    return any(s.name == "batch_first" and s.value for s in settings)
