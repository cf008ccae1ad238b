"""Move each write through a view onto the view's base, and take views again after it.

Paddle's gradients and static graphs see a write only in the tensor that it is made on.
So `y.view(-1)[::2] = 0` writes into a copy of the view, and stores that into `y`.
Each step keeps the program's meaning, so views that cannot be followed stay as they are.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from x2gen.analysis import effects
from x2gen.analysis.observers import Observers
from x2gen.emitters.record import Tag, Undo
from x2gen.emitters.registry import record_of
from x2gen.ir import edit
from x2gen.ir.graph import LOOP, Block, Function, Layer, Operand, Value, const
from x2gen.ir.program import Program
from x2gen.ir.schema import CLONE, made_schema
from x2gen.ir.subscript import SLICE, SUBSCRIPT
from x2gen.ir.types import INT, TENSOR
from x2gen.optimizer.memory.chains import Chains, Link
from x2gen.optimizer.memory.layouts import guard_inputs
from x2gen.optimizer.memory.subscripts import subscript_of

_ADD = made_schema("aten::add", "a", "b", plain=True)
_COPY = made_schema("aten::copy_", "self!", "src")
_RESHAPE_AS = made_schema("aten::reshape_as", "self&", "other")
_POSITIONS = made_schema("x2gen::positions", "self")
_PUT = made_schema("aten::put", "self", "index", "source")

# For each base, the views that were taken since it was last written.
_Fresh = dict[Operand, dict[Operand, Operand]]


def rebase_writes(
    program: Program, chains: Chains, facts: Mapping[Function, Observers]
) -> bool:
    """Returns whether anything changed."""
    rebasers = [_Rebaser(chains, known) for known in facts.values() if known.sites]
    needed = [rebaser for rebaser in rebasers if rebaser.bases]
    guard_inputs(program, [view for each in needed for view in each.taken_for_views()])
    for rebaser in needed:
        rebaser.block(rebaser.facts.function.body, {})
    return bool(needed)


def _with_callees(layer: Layer) -> Iterator[Layer]:
    yield layer
    for callee in layer.callees:
        for inner in callee.body.walk():
            yield from _with_callees(inner)


class _Rebaser:
    def __init__(self, chains: Chains, facts: Observers) -> None:
        self.chains, self.facts = chains, facts
        self.layers: list[Layer] = []
        self.fresh: _Fresh = {}
        self.writes: dict[Layer, list[Operand]] = {}
        self.bases: set[Operand] = set()  # whose views are taken again
        self.movable: set[Layer] = set()
        layers = list(facts.function.body.walk())
        reached = (inner for layer in layers for inner in _with_callees(layer))
        takes_views = any(record_of(layer).undo for layer in reached)
        if takes_views and not any(map(effects.reshapes, layers)):
            for layer in filter(facts.sites.__contains__, layers):
                self.consider(layer)
        if self.bases:
            self.keep_one_mode(layers)

    def consider(self, layer: Layer) -> None:
        facts, chains = self.facts, self.chains
        targets, roots = facts.written_by(layer)
        self.writes[layer] = [chains.base(target) for target in targets]
        if len(targets) != 1 or targets[0].type != TENSOR:
            return
        (target,), (base,) = targets, self.writes[layer]
        if self.is_movable(layer, target):
            self.movable.add(layer)
        outlives = facts.outlives_call(roots)
        seen = facts.showing(layer, roots, targets)
        seen = [value for value in seen if not chains.are_apart(target, value)]
        is_direct = self.holder(layer, target) == base
        is_live = target in facts.liveness.after[layer]
        views = [v for v in (*seen, *targets[: is_live and is_direct]) if v != base]
        if (seen or outlives) and (
            (not is_direct and layer in self.movable)
            or any(chains.base(v) == base and self.viewed(v) != base for v in views)
        ):
            self.bases.add(base)

    def is_movable(self, layer: Layer, target: Operand) -> bool:
        """Whether it could as well write into a copy."""
        facts = self.facts
        if not layer.callees:
            return any(argument.written for argument in layer.schema.arguments)
        roots = facts.reach([target])
        if sum(facts.overlap(roots, facts.reach([a])) for a in layer.args[1:]) > 1:
            return False
        if layer.args[0] is not target and facts.reach(layer.args[:1]) & roots:
            return False
        kept = any(held is target for _, held in facts.stores)
        link = self.chains.link(layer.output) if layer.outputs else None
        shows = roots & facts.reach(layer.outputs) and not (link and not link.undo)
        return not (kept or shows or facts.outside(roots) - {"argument"})

    def keep_one_mode(self, layers: list[Layer]) -> None:
        """A view that is taken again must be as differentiable as it was."""
        modes = self.facts.modes
        first: dict[Operand, Layer | None] = {}
        for layer in layers:
            found = [(base, layer) for base in self.writes.get(layer, ())]
            for view in filter(self.chains.link, layer.outputs):
                base = self.chains.base(view)
                if record_of(layer).has(Tag.DETACHES):
                    self.bases.discard(base)
                found += [(base, part) for part in (layer, *view.uses)]  # type: ignore[misc]
            for base, part in found:
                if first.setdefault(base, modes.region(part)) is not modes.region(part):
                    self.bases.discard(base)

    def taken_for_views(self) -> list[Layer]:
        """The layers that are views only because their input is dense."""
        body = self.facts.function.body
        outputs = (value for layer in body.walk() for value in layer.outputs)
        views = [v for v in outputs if self.chains.base(v) in self.bases]
        layers = (link.layer for link in map(self.chains.link, views) if link)
        return [
            inner
            for layer in layers
            for inner in _with_callees(layer)
            if record_of(inner).has(Tag.VIEW_IF_DENSE)
        ]

    def viewed(self, view: Operand) -> Operand:
        """Passes over calls that give back their argument."""
        while (link := self.chains.link(view)) and not link.undo:
            view = link.parent
        return view

    def holder(self, write: Layer, target: Operand) -> Operand:
        """The tensor that is written, once `x[key] = value` is one statement."""
        link = self.chains.link(target)
        is_assignment = link and link.layer.schema is SUBSCRIPT and not write.callees
        return self.viewed(link.parent if link and is_assignment else target)

    def block(self, block: Block, fresh: _Fresh) -> None:
        outer = self.layers, self.fresh
        self.layers = []
        self.fresh = {base: dict(views) for base, views in fresh.items()}
        for layer in block.layers:
            self.layer(layer)
        block.results = [self.current(result) for result in block.results]
        block.layers = self.layers
        self.layers, self.fresh = outer

    def layer(self, layer: Layer) -> None:
        written = [base for l in layer.walk() for base in self.writes.get(l, ())]
        target = self.facts.written_by(layer)[0][0] if layer in self.movable else None
        if (
            target
            and written[0] in self.bases
            and self.holder(layer, target) != written[0]
        ):
            self.move(layer, target)
        else:
            layer.args = [self.current(arg) for arg in layer.args]
            if layer.kernel == LOOP:
                self.forget(written)
            for inner in layer.blocks:
                self.block(inner, self.fresh)
            self.layers.append(layer)
        self.forget(written)
        for view in layer.outputs:
            link, base = self.chains.link(view), self.chains.base(view)
            if link and link.undo and base in self.bases:
                self.fresh.setdefault(base, {})[view] = view

    def forget(self, bases: list[Operand]) -> None:
        for base in bases:
            self.fresh.pop(base, None)

    def current(self, operand: Operand) -> Operand:
        """The view, taken again if its base may have been written since."""
        base = self.chains.base(operand)
        if base not in self.bases:
            return operand
        link = self.chains.link(view := self.viewed(operand))
        if not link:
            return view
        if view not in self.fresh.get(base, ()):
            again = self.replay(link, self.current(link.parent))
            self.fresh.setdefault(base, {}).update(
                zip(link.layer.outputs, again.outputs)
            )
        return self.fresh[base][view]

    def replay(self, link: Link, parent: Operand) -> Layer:
        layer = edit.clone_layer(link.layer, {})
        layer.args[link.place] = parent
        self.layers.append(layer)
        return layer

    def add(self, like: Layer, schema: object, *args: Operand) -> Value:
        layer = Layer(schema, [*args], [Value(TENSOR)], source=like.source)  # type: ignore[arg-type]
        self.layers.append(layer)
        return layer.output

    def move(self, write: Layer, target: Operand) -> None:
        holder, link = self.holder(write, target), self.chains.link(target)
        copy = moved = self.add(write, CLONE, self.current(holder))
        copy.name = getattr(holder, "name", "")
        if link and holder != self.viewed(target):
            moved = self.replay(link, copy).output
        write.args = [moved if a is target else self.current(a) for a in write.args]
        self.layers.append(write)
        gives_it = write.callees and write.outputs and self.chains.link(write.output)
        self.carry(write, holder, write.output if gives_it else copy)

    def carry(self, write: Layer, view: Operand, values: Value) -> None:
        """Give the view these values, by way of its base."""
        base = self.chains.base(view)
        while link := self.chains.link(view):
            parent = self.viewed(link.parent)
            link = self.sliced(link) or link
            if link.layer.schema is SUBSCRIPT:
                whole = (
                    base
                    if parent == base
                    else self.add(write, CLONE, self.current(parent))
                )
                self.add(write, _COPY, self.replay(link, whole).output, values)
                if not isinstance(whole, Value) or whole is base:
                    return
                values = whole
            else:
                parent, values = self.undo(write, link, view, values)
            view = parent
        self.add(write, _COPY, base, values)

    def sliced(self, link: Link) -> Link | None:
        """A `narrow` as a slice. It has been taken once, and raised if it did not fit."""
        attrs, named = link.layer.attrs, link.layer.named
        if "length" not in named or "dim" not in attrs or attrs.get("start", -1) < 0:
            return None
        bounds = [named["start"], named["length"]]
        end = Layer(_ADD, bounds, [Value(INT)], source=link.layer.source)
        self.layers.append(end)
        part = SLICE, [const(attrs["start"] or None), end.output, const(1)]
        return replace(link, layer=subscript_of(link.parent, attrs["dim"], part))

    def undo(
        self, write: Layer, link: Link, view: Operand, values: Value
    ) -> tuple[Operand, Value]:
        """The tensor that `view` is of, and its values once the view has `values`."""
        cut = self.chains.link(link.parent) if link.parent.type != TENSOR else None
        parent = self.viewed((cut or link).parent)
        order = link.layer.attrs.get("dims")
        if link.undo is Undo.REPEAT:
            return parent, self.replay(link, values).output
        if link.undo is Undo.INVERSE_ORDER and order is not None:
            layer = self.replay(link, values)
            axes = [axis % len(order) for axis in order]
            layer.args[1] = const([axes.index(axis) for axis in range(len(axes))])
            return parent, layer.output
        whole = self.current(parent)
        if link.undo is Undo.RESHAPE:
            return parent, self.add(write, _RESHAPE_AS, values, whole)
        places = self.add(write, _POSITIONS, whole)
        places = self.replay(cut, places).output if cut else places
        places = self.replay(link, places).outputs[link.layer.outputs.index(view)]  # type: ignore[arg-type]
        return parent, self.add(write, _PUT, whole, places, values)
