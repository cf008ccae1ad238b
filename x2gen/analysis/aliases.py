"""Which values of a function may share memory.

A *root* is a piece of memory: the value that allocated it, a parameter, a stored
weight, or `STATE` for all that attributes hold. Each value may lie in a set of roots.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping

from x2gen.analysis import effects
from x2gen.ir import edit
from x2gen.ir.graph import IF, LOOP, Exit, Function, Layer, Member, Operand, Value
from x2gen.ir.types import Type
from x2gen.ir.weights import Weight

STATE = "state"
Root = Value | Weight | str
Roots = set[Root]


def holds_tensors(type_: Type) -> bool:
    return type_.kind in ("tensor", "object", "any") or any(
        map(holds_tensors, type_.args)
    )


class Aliases:
    """`callees` holds the analysis of each function that this one calls."""

    def __init__(self, function: Function, callees: Mapping[Function, Aliases]) -> None:
        self.function, self.callees = function, callees
        self.params: Roots = {p for p in function.params if holds_tensors(p.type)}
        self.roots: dict[Operand, Roots] = defaultdict(set)
        self.sources: dict[Operand, list[Operand]] = defaultdict(list)
        self.contents: dict[Root, Roots] = defaultdict(set)  # of containers
        self.stores: list[tuple[Operand | str, Operand | Root]] = []
        for param in self.params:
            self.roots[param] = {param}  # type: ignore[index]
        for layer in function.body.walk():
            self.record(layer)
        while self.propagate():
            pass
        blocks = function.body.blocks()
        self.results = [b.results[0] for b in blocks if b.exit is Exit.RETURN]
        self.returned = self.reach(self.results)

    def record(self, layer: Layer) -> None:
        outputs = [v for v in layer.outputs if holds_tensors(v.type)]
        args = [arg for arg in layer.args if holds_tensors(arg.type)]
        if layer.kernel in (IF, LOOP):
            self.record_merge(layer)
        elif layer.callees:
            self.record_call(layer, outputs)
        elif layer.weight:
            self.roots[layer.output] = {layer.weight}
        elif layer.kernel in ("prim::GetAttr", "prim::SetAttr") and _on_module(layer):
            self.stores += [(STATE, arg) for arg in args]
            self.roots.update({output: {STATE} for output in outputs})
        elif layer.schema.plain or any(a.type.kind == "dict" for a in args):
            if effects.acts(layer) and args and args[0] is layer.args[0]:
                self.stores += [(args[0], arg) for arg in args[1:]]
            for output in outputs:
                self.sources[output] = args
                if output.type.kind != "tensor":
                    self.roots[output] = {output}
        else:
            shared = effects.aliased(layer)
            for output in outputs:
                self.sources[output] = shared
                if not shared or output.type.kind != "tensor":
                    self.roots[output] = {output}

    def record_merge(self, layer: Layer) -> None:
        is_loop = layer.kernel == LOOP
        yielding = [block for block in layer.blocks if block.exit is Exit.YIELD]
        ends = edit.loop_exits(layer) if is_loop else yielding
        for index, output in enumerate(layer.outputs):
            if holds_tensors(output.type):
                given = [block.results[index] for block in ends]
                if is_loop:
                    given.append(layer.args[index + 1])
                    self.sources[layer.blocks[0].params[index + 1]] = given
                self.sources[output] = given

    def record_call(self, call: Layer, outputs: list[Value]) -> None:
        for callee in call.callees:
            inner = self.callees[callee]
            passed: dict[Root, Operand] = dict(zip(callee.params, call.args))
            returned = inner.visible(inner.returned)
            for output in outputs:
                self.sources[output] += [passed[r] for r in returned if r in passed]
                self.roots[output] |= {r for r in returned if not isinstance(r, Value)}
                if inner.returned - inner.params:
                    self.roots[output].add(output)
            for holder in (STATE, *inner.params):
                for held in inner.closure(inner.contents.get(holder, ())):
                    target = passed.get(holder, STATE)
                    if held in passed or not isinstance(held, Value):
                        self.stores.append((target, passed.get(held, held)))
                    elif held in inner.returned:
                        self.stores += [(target, output) for output in outputs]

    def visible(self, roots: Roots) -> Roots:
        """The roots as a caller sees them."""
        outer = {r for r in roots if r in self.params or not isinstance(r, Value)}
        stored = self.closure(self.contents.get(STATE, ()))
        return outer | {STATE} if not stored.isdisjoint(roots) else outer

    def propagate(self) -> bool:
        before = sum(map(len, (*self.roots.values(), *self.contents.values())))
        for value, sources in self.sources.items():
            self.roots[value] |= self.reach(sources)
        for holder, held in self.stores:
            gained = {held} if isinstance(held, str | Weight) else self.reach([held])
            for root in [holder] if isinstance(holder, str) else self.of(holder):
                self.contents[root] |= gained
        return before < sum(map(len, (*self.roots.values(), *self.contents.values())))

    def of(self, operand: Operand) -> Roots:
        if isinstance(operand, Member):
            if isinstance(operand.target, Weight):
                return {operand.target}
            return {STATE} if holds_tensors(operand.type) else set()
        return self.roots.get(operand, set())

    def reach(self, operands: Iterable[Operand]) -> Roots:
        """The memory of the operands, and of all that they contain."""
        found: Roots = set()
        for operand in operands:
            own = self.of(operand)
            found |= own if operand.type.kind == "tensor" else self.closure(own)
        return found

    def closure(self, roots: Iterable[Root]) -> Roots:
        found = set(roots)
        pending = list(found & self.contents.keys())
        while pending:
            gained = self.contents[pending.pop()] - found
            found |= gained
            pending += gained & self.contents.keys()
        return found


def _on_module(layer: Layer) -> bool:
    return layer.args[0].type.kind == "module"
