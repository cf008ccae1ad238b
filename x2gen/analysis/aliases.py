"""Which values of a function may share memory.

A *root* is a piece of memory: the value that allocated it, a parameter, a stored
weight, or `STATE` for all that attributes hold. Each value may lie in a set of roots.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping

from x2gen.analysis import effects
from x2gen.analysis.bits import Bits
from x2gen.analysis.flow import Flow, merges, returned
from x2gen.analysis.lookups import SOME_KEY, key_of, looked_up
from x2gen.analysis.spread import ATTRIBUTES, only_moves
from x2gen.ir.graph import Function, Layer, Member, Operand, Value
from x2gen.ir.weights import Weight

STATE = "state"
Root = Value | Weight | str
Roots = Bits[Root]
# A root's cell has what was stored in it. This one has the roots that have a cell.
_FILLED = "filled"


class Aliases(Flow[Roots]):
    """`callees` holds the analysis of each function that this one calls."""

    def __init__(self, function: Function, callees: Mapping[Function, Aliases]) -> None:
        super().__init__(Bits())
        self.function, self.callees = function, callees
        self.params: set[Root] = {p for p in function.params if p.type.holds_tensors}
        self.state = self.nothing.only([STATE])
        # What a caller can name, and what can be stored in.
        self.outer = self.containers = self.state
        # What each value may be, or be a view or a part of.
        self.sources: dict[Operand, list[Operand]] = {}
        self.stores: dict[tuple[Operand | str, Operand | Root], None] = {}
        for layer in function.body.walk():
            self.sources.update(m for m in merges(layer) if m[0].type.holds_tensors)
        self._lookups = looked_up(function)
        self._items = {item for items in self._lookups.values() for item in items}
        args = [self.root(param) for param in function.params]
        self.passed = self.joined(args)
        self.outer |= self.passed
        self.settle(lambda: self.run(function, args))
        self.results = returned(function)
        self.returned = self.reach(self.results)

    def of(self, operand: Operand) -> Roots:
        if isinstance(operand, Member) and operand.type.holds_tensors:
            is_weight = isinstance(operand.target, Weight)
            return self.root(operand.target) if is_weight else self.state
        return self.states.get(operand, self.nothing)

    def reach(self, operands: Iterable[Operand]) -> Roots:
        """The memory of the operands, and of all that they contain."""
        return self.joined(
            self.of(o) if o.type.kind == "tensor" else self.closure(self.of(o))
            for o in operands
        )

    def closure(self, roots: Roots) -> Roots:
        filled = self.load(_FILLED)
        pending = roots & filled
        while pending:
            gained = self.joined(map(self.load, pending)) - roots
            roots, pending = roots | gained, gained & filled
        return roots

    def stored_in(self, container: Value) -> list[Operand]:
        if container.type.kind == "tensor":
            return []
        roots = self.of(container)
        return [
            held
            for holder, held in self.stores
            if isinstance(held, Value) and not isinstance(holder, str)
            if roots & self.of(holder)
        ]

    def under(self, roots: Roots, key: Hashable) -> Roots:
        """What a dict holds from the start, and what may have been stored under `key`."""
        filled = roots & self.load(_FILLED)
        return roots | self.joined(
            self.load((r, k)) for r in filled for k in (key, SOME_KEY)
        )

    def visible(self, roots: Roots) -> set[Root]:
        """The roots as a caller sees them."""
        is_stored = roots & self.closure(self.state)
        return {*(roots & self.outer), *([STATE] if is_stored else [])}

    def root(self, root: Root) -> Roots:
        if isinstance(root, Value) and not root.type.holds_tensors:
            return self.nothing
        alone = self.nothing.only([root])
        if isinstance(root, Weight):
            self.outer |= alone
        elif isinstance(root, Value) and root.type.has_containers:
            self.containers |= alone
        return alone

    def join(self, a: Roots, b: Roots) -> Roots:
        return a | b

    def get(self, operand: Operand) -> Roots:
        return self.of(operand)

    def define(self, value: Value, state: Roots) -> None:
        super().define(value, state)
        if value in self._items:  # a loop may look it up before it is defined
            self.store((value,), state)

    def step(self, layer: Layer, args: list[Roots]) -> list[Roots]:
        if layer.weight:
            return [self.root(layer.weight)]
        if layer in self._lookups and layer.output.type.holds_tensors:
            items = self.sources[layer.output] = self._lookups[layer]
            return [self.joined(self.of(item) | self.load((item,)) for item in items)]
        given = [arg for arg in layer.args if arg.type.holds_tensors]
        if layer.kernel in ATTRIBUTES and layer.args[0].type.kind == "module":
            for arg in given:
                self.put(STATE, arg)
            return [self.state for v in layer.outputs if v.type.holds_tensors]
        if not (moves := only_moves(layer)):
            given = effects.aliased(layer)
        elif effects.acts(layer) and given and given[0] is layer.args[0]:
            for arg in given[1:]:
                self.put(given[0], arg, key_of(layer))
        shared, outputs = self.reach(given), []
        if (key := key_of(layer)) is not SOME_KEY and layer.outputs:
            shared = self.under(self.of(layer.args[0]), key)
        for output in layer.outputs:
            if not output.type.holds_tensors:
                outputs.append(self.nothing)
                continue
            self.sources[output] = given
            is_new = output.type.kind != "tensor" or not (moves or given)
            outputs.append(shared | self.root(output) if is_new else shared)
        return outputs

    def enter(self, callee: Function, call: Layer, args: list[Roots]) -> Roots:
        """A callee is analysed once, and its roots are put into this function's terms."""
        inner, result = self.callees[callee], self.nothing
        passed: dict[Root, Operand] = dict(zip(callee.params, call.args))
        outputs = [output for output in call.outputs if output.type.holds_tensors]
        for output in outputs:
            visible = inner.visible(inner.returned)
            given = [arg for param, arg in passed.items() if param in visible]
            self.sources[output] = [
                *dict.fromkeys([*self.sources.get(output, ()), *given])
            ]
            stored = (root for root in visible if not isinstance(root, Value))
            result = self.reach(given) | self.joined(map(self.root, stored))
            if inner.returned - inner.passed:
                result |= self.root(output)
        for holder in inner.load(_FILLED) & inner.outer:
            target, held = passed.get(holder, STATE), inner.closure(inner.load(holder))
            for root in held & inner.outer:
                self.put(target, passed.get(root, root), anywhere=True)
            for output in outputs if (held - inner.outer) & inner.returned else ():
                self.define(output, result)
                self.put(target, output, anywhere=True)
        return result

    def put(
        self,
        holder: Operand | str,
        held: Operand | Root,
        key: Hashable = SOME_KEY,
        anywhere: bool = False,
    ) -> None:
        """A callee may store `anywhere`: in a container inside `holder` too."""
        self.stores[holder, held] = None
        is_root = isinstance(held, str | Weight)
        gained = self.root(held) if is_root else self.reach([held])  # type: ignore
        holders = self.state if isinstance(holder, str) else self.of(holder)
        holders = (self.closure(holders) if anywhere else holders) & self.containers
        self.store(_FILLED, holders)
        for root in holders:
            self.store(root, gained)
            self.store((root, key), gained)
