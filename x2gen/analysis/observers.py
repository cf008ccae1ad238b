"""Who can tell that a tensor was written in place."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from x2gen.analysis import effects
from x2gen.analysis.aliases import STATE, Aliases, Root, Roots
from x2gen.analysis.grad_modes import GradModes
from x2gen.analysis.liveness import Live, Liveness
from x2gen.ir.graph import Function, Layer, Operand, Value


def written_tensors(layer: Layer) -> list[Operand]:
    if layer.schema.plain or not (written := effects.written(layer)):
        return []
    return [a for a in written if a.type.kind != "dict" and a.type.holds_tensors]


# A value with more roots than this is looked at for every write.
_FEW = 8


class Observers(Aliases):
    """`owned` holds the parameters whose memory no caller reads again."""

    def __init__(
        self, function: Function, callees: Mapping[Function, Observers]
    ) -> None:
        super().__init__(function, callees)
        self.inner = callees
        self.owned: set[Root] = set()
        self.receives_state = False  # a caller passes it a weight or an attribute
        self.writes: set[Root] = set()  # what callers can see it write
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

    @cached_property
    def modes(self) -> GradModes:
        return GradModes(self.function)

    def written_by(self, layer: Layer) -> tuple[list[Operand], Roots]:
        """The operands that the layer may write into, and all the memory."""
        targets, stored = written_tensors(layer), self.nothing
        for callee in layer.callees:
            writes = self.inner[callee].writes
            targets += [a for p, a in zip(callee.params, layer.args) if p in writes]
            stored |= self.joined(self.root(r) for r in writes if type(r) is not Value)
        return targets, stored | self.reach(targets) if targets else stored

    def outlives_call(self, roots: Roots) -> bool:
        kept = self.outer - self.outer.only(self.owned)
        return bool(roots & self.closure(kept))

    def overlap(self, a: Roots, b: Roots) -> bool:
        if a & b:
            return True
        first, second = self.outside(a), self.outside(b)
        if not (first and second):
            return False
        return STATE in first | second or "argument" in first & second

    def outside(self, roots: Roots) -> set[str]:
        """The kinds of memory among `roots` whose aliases are not known here."""
        kinds = {STATE} if roots & self.closure(self.state) else set()
        if roots & self.outer - self.passed - self.state:
            kinds.add("weight")
        if roots & self.passed - roots.only(self.owned):
            kinds.add(STATE if self.receives_state else "argument")
        return kinds

    def others(self, layer: Layer, target: Operand) -> list[Operand]:
        """The values besides `target` that show a write into it, after the layer."""
        return self.showing(layer, self.reach([target]), [target])

    def showing(self, layer: Layer, roots: Roots, but: list[Operand]) -> list[Operand]:
        live = self.liveness.after[layer]
        if layer.callees:  # which may read one argument after it has written another
            live |= live.only(layer.args)
        if len(roots) <= _FEW:
            live &= self._near(roots) | live.only(layer.args)
        return [
            value
            for value in live - live.only(but)
            if self.overlap(roots, self.reach([value]))
        ]

    def _near(self, roots: Roots) -> Live:
        """The values that may overlap `roots`, found without looking at the others."""
        near = self.liveness.nothing
        for key in (*roots, "many", *(["outside"] if self.outside(roots) else [])):
            near |= self._holders.get(key, near)
        return near

    @cached_property
    def _holders(self) -> dict[Root, Live]:
        found: dict[Root, list[Operand]] = {}
        foreign = self.closure(self.outer)
        for value in self.states:
            roots = self.reach([value])
            keys: list[Root] = [*roots] if len(roots) <= _FEW else ["many"]
            for key in (*keys, "outside") if roots & foreign else keys:
                found.setdefault(key, []).append(value)
        return {key: self.liveness.nothing.only(held) for key, held in found.items()}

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
        return (
            target.type.kind == "tensor"
            and target.producer is not None
            and target.producer.parent is layer.parent
            and self.of(target) == self.root(target)
            and target in self._private[layer]
        )

    @cached_property
    def _private(self) -> dict[Layer, set[Operand]]:
        """The arguments of each layer that no earlier one has shared."""
        found: dict[Layer, set[Operand]] = {}
        shared: set[Operand] = set()
        for layer in self.function.body.walk():
            found[layer] = set(layer.args) - shared
            for output in layer.outputs:
                given = self.sources.get(output, ())
                # A branch gives on what is made inside it only once it has ended.
                shared.update(v for v in given if getattr(v, "producer", None) in found)
            if layer.callees or layer.schema.plain or layer.blocks:
                shared.update(layer.args)
        return found
