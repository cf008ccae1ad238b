"""Follow each argument to its first consumers, and note what they need of it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from x2gen.analysis.flow import Flow
from x2gen.emitters.registry import record_of
from x2gen.emitters.rules.inputs import BATCH, Asked, Guess, Takes, labels
from x2gen.harness.slots import Slot, required
from x2gen.ir.graph import Const, Function, Layer, Member, Operand, Value
from x2gen.ir.program import Module
from x2gen.ir.types import Type
from x2gen.ir.weights import Weight
from x2gen.verify.given import arguments_of
from x2gen.verify.guesses import LENGTH_BOUNDS

ITEM = None  # in a slot, any item of a list or of a dict


@dataclass
class InputNeeds:
    tensors: dict[Slot, list[Guess]] = field(default_factory=lambda: defaultdict(list))
    # The keys and indices that are read of a container.
    keys: dict[Slot, list[Any]] = field(default_factory=lambda: defaultdict(list))
    # The constants that a plain value is compared with.
    values: dict[Slot, list[Any]] = field(default_factory=lambda: defaultdict(list))


@dataclass(frozen=True)
class _Known:
    """What is known of a value: its constant, and the arguments that it is made of."""

    constant: Any = field(default=None, compare=False)
    slots: dict[Slot, Type] = field(default_factory=dict)


def find_demands(method: Function) -> InputNeeds:
    flow = _Consumers(_Known())
    slots = [_Known(None, {(n,): t}) for n, t in arguments_of(method).items()]
    flow.run(method, [_Known(method.owner), *slots])
    # What it looks for and then writes, it computes if it is not given.
    for slot, key in flow.optional.intersection(flow.cells):
        flow.needs.keys[slot] = [k for k in flow.needs.keys[slot] if k != key]
    return flow.needs


class _Consumers(Flow[_Known]):
    """These are only guesses, so a write is followed under the target's name alone."""

    def __init__(self, nothing: _Known) -> None:
        super().__init__(nothing)
        self.needs = InputNeeds()
        # Items of dict arguments, by slot and key, that are looked for before any read.
        self.optional: set[tuple[Slot, Any]] = set()

    def join(self, a: _Known, b: _Known) -> _Known:
        constant = b.constant if a.constant is None else a.constant
        return _Known(constant, a.slots | b.slots)

    def get(self, operand: Operand) -> _Known:
        if isinstance(operand, Const):
            return _Known(operand.value)
        if isinstance(operand, Member):
            return _Known(operand.target)
        return super().get(operand)

    def define(self, value: Value, state: _Known) -> None:
        is_size = value.producer and not value.type.is_mutable
        super().define(value, _Known(state.constant) if is_size else state)

    def enter(self, callee: Function, call: Layer, args: list[_Known]) -> _Known:
        is_given = any(arg.slots for arg in args) and callee is call.callees[0]
        return self.run(callee, args) if is_given else self.nothing

    def step(self, layer: Layer, args: list[_Known]) -> list[_Known]:
        kernel, merged = layer.kernel, self.joined(args)
        items = _dict_items(layer, args)
        if items and kernel == "aten::_set_item":
            for item in items:
                self.cells[item] = self.join(self.load(item), args[2])
            return []
        if kernel == "aten::__contains__":
            self.optional |= {i for i in items if i[1] not in self.needs.keys[i[0]]}
        elif written := [self.cells[item] for item in items if item in self.cells]:
            return [self.joined(written)]
        if kernel == "prim::Constant":
            return [_Known(layer.weight)]
        if kernel == "prim::GetAttr" and isinstance(held := args[0].constant, Module):
            return [
                _Known(held.weights.get(layer.name, held.attributes.get(layer.name)))
            ]
        if kernel == "prim::ListConstruct":
            return [_Known([arg.constant for arg in args], merged.slots)]
        if kernel in ("prim::TupleUnpack", "prim::ListUnpack"):
            return [self.part(args[0], n) for n in range(len(layer.outputs))]
        if kernel in ("prim::TupleIndex", "aten::__getitem__", "aten::get"):
            return [self.part(args[0], args[1].constant)]
        if kernel == "prim::SetAttr" or any(a.written for a in layer.schema.arguments):
            args[0] = self.states[layer.args[0]] = _Known(
                args[0].constant, merged.slots
            )
        if not merged.slots:  # a weight that is cast or scaled keeps its sizes
            weight = args[0].constant if args else None
            return [_Known(weight if isinstance(weight, Weight) else None)]
        if kernel in ("aten::eq", "aten::ne", "aten::__contains__"):
            compared = merged.constant
            for slot in merged.slots if layer.schema.plain else ():
                listed = compared if isinstance(compared, list) else [compared]
                self.needs.values[slot] += listed
        slots = self.joined(self.consume(layer, args)).slots
        return [_Known(None, slots)] * len(layer.outputs)

    def part(self, whole: _Known, key: Any) -> _Known:
        slots = {}
        for slot, declared in whole.slots.items():
            type_ = required(declared)
            if type_.kind == "tuple" and key in range(len(type_.args)):
                slots[(*slot, key)] = type_.args[key]
            elif type_.kind in ("list", "dict"):
                self.needs.keys[slot] += [] if key is None else [key]
                slots[(*slot, key if type_.kind == "dict" else ITEM)] = type_.args[-1]
            else:
                slots[slot] = declared
        return _Known(None, slots)

    def consume(self, layer: Layer, args: list[_Known]) -> list[_Known]:
        """Returns the arguments whose sizes the result still has."""
        takes, arguments = record_of(layer).takes or Takes(), layer.schema.arguments
        constants = {a.name: known.constant for a, known in zip(arguments, args)}
        is_consumed, kept = takes.mixes, args[len(arguments) :]
        for argument, known in zip(arguments, args):
            asked, name = Asked(argument.name, constants), argument.name
            is_subscript = name == "indices" and argument.type.kind == "list"
            is_index = is_subscript or name in ("index", "lengths")
            guesses = [*takes.guesses(asked)] if known.slots else []
            if name == "lengths":
                guesses.insert(0, Guess((BATCH,), "int64", LENGTH_BOUNDS))
            elif known.slots and (is_index or name == "target"):
                guesses[:0] = labels(asked)
            if not is_index:
                kept.append(known)
                is_consumed |= bool(guesses) and not takes.keeps_sizes
            slots = [_first_tensor(*pair) for pair in known.slots.items()]
            for slot in slots:
                shares = _shares(guesses, slots, slot) if name != "hx" else []
                self.needs.tensors[slot] += shares + guesses
        return [] if is_consumed else kept


def _dict_items(layer: Layer, args: list[_Known]) -> list[tuple[Slot, Any]]:
    """Those of dict arguments that the layer names by a constant key."""
    key = args[1].constant if args[1:] else None
    if not (isinstance(key, str | int) and layer.args[0].type.kind == "dict"):
        return []
    return [(s, key) for s, type_ in args[0].slots.items() if type_.kind == "dict"]


def _first_tensor(slot: Slot, type_: Type) -> Slot:
    """A list that is consumed whole stands for its items."""
    return (*slot, ITEM) if required(type_).kind == "list" else slot


def _shares(guesses: list[Guess], slots: list[Slot], slot: Slot) -> list[Guess]:
    """Arguments that reach a layer together may have been concatenated."""
    if len(slots) < 2 or not guesses or guesses[0].bounds:
        return []
    batch, *rest = guesses[0].shape
    if batch != BATCH or not isinstance(rest[0], int) or rest[0] < len(slots):
        return []
    width = rest[0] // len(slots) + (rest[0] % len(slots) if slot == slots[0] else 0)
    return [Guess((BATCH, width, *rest[1:]), guesses[0].dtype)]
