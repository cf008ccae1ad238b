"""Who can tell that a tensor was written in place."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from x2gen.analysis import effects
from x2gen.analysis.aliases import STATE, Aliases, Roots, holds_tensors
from x2gen.analysis.liveness import Liveness
from x2gen.ir.graph import Function, Layer, Operand, Value
from x2gen.ir.weights import Weight


def written_tensors(layer: Layer) -> list[Operand]:
    if layer.schema.plain:
        return []
    return [
        arg
        for arg in effects.written(layer)
        if arg.type.kind != "dict" and holds_tensors(arg.type)
    ]


class Observers(Aliases):
    """`owned` holds the parameters whose memory no caller reads again."""

    def __init__(
        self, function: Function, callees: Mapping[Function, Observers]
    ) -> None:
        super().__init__(function, callees)
        self.inner = callees
        self.owned: Roots = set()
        self.receives_state = False  # a caller passes it a weight or an attribute
        self.writes: Roots = set()  # what callers can see it write
        self.sites: set[Layer] = set()
        for layer in function.body.walk():
            if roots := self.written_by(layer)[1]:
                self.sites.add(layer)
                self.writes |= self.visible(roots)
            elif any(callees[callee].params for callee in layer.callees):
                self.sites.add(layer)

    @cached_property
    def liveness(self) -> Liveness:
        return Liveness(self.function.body, self.sites)

    def written_by(self, layer: Layer) -> tuple[list[Operand], Roots]:
        """The operands that the layer may write into, and all the memory."""
        targets = written_tensors(layer)
        stored: Roots = set()
        for callee in layer.callees:
            writes = self.inner[callee].writes
            targets += [a for p, a in zip(callee.params, layer.args) if p in writes]
            stored |= {root for root in writes if not isinstance(root, Value)}
        return targets, stored | self.reach(targets)

    def outlives_call(self, roots: Roots) -> bool:
        shared = self.params - self.owned
        return bool(
            any(not isinstance(root, Value) for root in roots)
            or roots & self.closure({STATE, *shared})
        )

    def overlap(self, a: Roots, b: Roots) -> bool:
        if not a.isdisjoint(b):
            return True
        first, second = self.outside(a), self.outside(b)
        if not (first and second):
            return False
        return STATE in first | second or "argument" in first & second

    def outside(self, roots: Roots) -> set[str]:
        """The kinds of memory among `roots` whose aliases are not known here."""
        kinds = {"weight" for root in roots if isinstance(root, Weight)}
        if not roots.isdisjoint(self.params - self.owned):
            kinds.add(STATE if self.receives_state else "argument")
        if not roots.isdisjoint(self.closure({STATE})):
            kinds.add(STATE)
        return kinds

    def others(self, layer: Layer, target: Operand) -> list[Operand]:
        """The values besides `target` that show a write into it, after the layer."""
        return self.showing(layer, self.reach([target]), [target])

    def showing(self, layer: Layer, roots: Roots, but: list[Operand]) -> list[Operand]:
        live = self.liveness.after[layer]
        # A callee may read one argument after it has written another.
        live = live | set(layer.args) if layer.callees else live
        return [
            value
            for value in live.difference(but)
            if holds_tensors(value.type) and self.overlap(roots, self.reach([value]))
        ]

    def is_unseen(self, layer: Layer, target: Operand) -> bool:
        """Whether nothing but `target` itself shows a write into it."""
        if (
            not isinstance(target, Value)
            or layer.callees
            and layer.args.count(target) > 1
        ):
            return False
        return self.is_brand_new(layer, target) or not (
            self.outlives_call(self.reach([target])) or self.others(layer, target)
        )

    def is_brand_new(self, layer: Layer, target: Value) -> bool:
        """Made in this block, and not yet viewed, stored or passed on."""
        layers = self.liveness.block_of[layer].layers
        made_by = target.producer
        if self.of(target) != {target} or target.type.kind != "tensor":
            return False
        position = self.liveness.position
        start = position.get(made_by, len(layers)) if made_by else len(layers)
        if layers[start : start + 1] != [made_by]:
            return False
        between = layers[start + 1 : position[layer]]
        for earlier in (inner for outer in between for inner in outer.walk()):
            if any(target in self.sources.get(v, ()) for v in earlier.outputs):
                return False
            keeps = earlier.callees or earlier.schema.plain or earlier.blocks
            if target in earlier.args and keeps:
                return False
        return True
