"""What a merged method tests, to tell some instances from the others."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

from x2gen.ir.graph import Function, Layer, Member, Value
from x2gen.optimizer.structure.setting_names import source_name
from x2gen.optimizer.structure.variants.steps import operands
from x2gen.optimizer.structure.variants.trees import Unlike

Cases = frozenset[Function]


@dataclass(frozen=True)
class Distinction:
    """A parameter or a member that is not None, or the name of a flag that is set."""

    subject: Value | Member | str
    holds: Cases


class Distinctions:
    def __init__(self, methods: list[Function]) -> None:
        self.tests: list[Distinction] = []
        self.flags: list[Distinction] = []
        self.kernels = {m: {layer.kernel for layer in m.body.walk()} for m in methods}
        owners = {method: method.owner for method in methods}
        names = {n: o for o in owners.values() for n in (*o.children, *o.weights)}
        for name, owner in names.items():
            holds = frozenset(
                m for m, o in owners.items() if name in o.children or name in o.weights
            )
            if len(holds) < len(methods):
                target: Any = owner.children.get(name)
                self.tests.append(
                    Distinction(Member((name,), owner.type, target), holds)
                )

    def known(
        self, some: Cases, scope: Cases, near: Iterable[Any] = ()
    ) -> Distinction | None:
        """It holds for `some` or for the rest. Those of what is read `near` are best."""
        heads = {
            Member(x.path[:1], x.type, None) if type(x) is Member else x for x in near
        }
        fitting = [t for t in self.tests if t.holds & scope in (some, scope - some)]
        return min(
            fitting,
            key=lambda t: _rank(t.subject, heads),
            default=None,
        )

    def new_flag(self, arms: list[tuple[Cases, list[Layer]]]) -> Distinction:
        """Named for what the longer arm does."""
        (holds, layers), (others, rest) = sorted(arms, key=lambda arm: -len(arm[1]))
        if [layer.kernel for layer in layers] == [layer.kernel for layer in rest]:
            if [l.args[:1] for l in layers if l.callees] == [
                l.args[:1] for l in rest if l.callees
            ]:
                raise Unlike  # one thing, spelled in two ways
        if layers[-1].kernel == "prim::TupleUnpack" and not layers[1:]:
            raise Unlike  # one call gives results of two types
        elsewhere = set().union(*(self.kernels[method] for method in others))
        name = f"use_{_subject(layers, elsewhere)}"
        # Such as `is_decoder`, which may be set for the shorter arm.
        for cases in (holds, others):
            if own := source_name({m.owner: m in cases for m in holds | others}):
                known = (m for m in self.kernels if m.owner.source_settings.get(own))
                name, holds = own, frozenset(known)
                break
        self.flags.append(Distinction(name, holds))
        self.tests.append(self.flags[-1])
        return self.flags[-1]


def _rank(subject: Value | Member | str, heads: set[Any]) -> tuple[bool, ...]:
    is_size = isinstance(subject, Value) and subject.type.present.kind == "int"
    return is_size, subject not in heads, isinstance(subject, Value)


def _subject(layers: list[Layer], elsewhere: set[str]) -> str:
    last = layers[-1]
    if len(layers) <= 3 and _verb(last) == "add" and len(operands(last)) == 2:
        if last.output.type.kind == "tensor":
            return "residual"
    members = (a for layer in layers for a in layer.args if isinstance(a, Member))
    named = (name for m in members for name in m.path[:1] if name.isidentifier())
    makers = (layer for layer in layers if layer.outputs and operands(layer))
    computed = [layer for layer in makers if layer.output.type.kind == "tensor"]
    own = [layer for layer in computed if layer.kernel not in elsewhere]
    numbers = (value.name for layer in layers for value in layer.outputs)
    words = chain(
        (name for name in named if name != "training"),
        map(_verb, own + computed),
        filter(str.isidentifier, numbers),
        map(_verb, layers),
    )
    return next(words)


def _verb(layer: Layer) -> str:
    name = layer.callees[0].name if layer.callees else layer.kernel.split("::")[1]
    return name.strip("_").lower()
