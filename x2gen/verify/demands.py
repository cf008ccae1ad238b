"""Follow each argument to its first consumers, and note what they need of it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from x2gen.ir.graph import LOOP, Block, Const, Function, Layer, Member, Operand, Value
from x2gen.ir.program import Module
from x2gen.ir.types import Type
from x2gen.ir.weights import Weight
from x2gen.verify.given import arguments_of
from x2gen.verify.guesses import BATCH, LENGTH, LENGTH_BOUNDS, SIDES, Guess
from x2gen.verify.slots import Slot, required

ITEM = None  # in a slot, any item of a list or of a dict
_MATRIX_PRODUCTS = {"linear", "addmm", "matmul", "mm"}
_RECURRENT = {"lstm", "gru", "rnn_tanh", "rnn_relu"}
_ATTENTION = {"_native_multi_head_attention", "_transformer_encoder_layer_fwd"}
# What comes out of these says nothing more about what went in.
_MIXING = {"bmm", "baddbmm", "softmax", "scaled_dot_product_attention"}


@dataclass
class Demands:
    tensors: dict[Slot, list[Guess]] = field(default_factory=lambda: defaultdict(list))
    # The keys and indices that are read of a container.
    keys: dict[Slot, list[Any]] = field(default_factory=lambda: defaultdict(list))
    # The constants that a plain value is compared with.
    values: dict[Slot, list[Any]] = field(default_factory=lambda: defaultdict(list))


@dataclass
class _Known:
    """What is known of a value: its constant, and the arguments that it is made of."""

    constant: Any = None
    slots: dict[Slot, Type] = field(default_factory=dict)


def find_demands(method: Function) -> Demands:
    walk = _Walk()
    slots = [_Known(None, {(n,): t}) for n, t in arguments_of(method).items()]
    walk.call(method, [_Known(method.owner), *slots])
    return walk.demands


class _Walk:
    def __init__(self) -> None:
        self.demands = Demands()
        self.known: dict[Value, _Known] = {}

    def read(self, operand: Operand) -> _Known:
        if isinstance(operand, Const):
            return _Known(operand.value)
        if isinstance(operand, Member):
            return _Known(operand.target)
        return self.known.setdefault(operand, _Known())

    def call(self, function: Function, args: list[_Known]) -> _Known:
        return _merged(self.block(function.body, args))

    def block(self, block: Block, args: list[_Known]) -> list[_Known]:
        self.known.update(zip(block.params, args))
        for layer in block.layers:
            outputs = self.layer(layer, list(map(self.read, layer.args)))
            for output, known in zip(layer.outputs, outputs):
                is_size = not output.type.is_mutable
                self.known[output] = _Known(known.constant) if is_size else known
        return list(map(self.read, block.results))

    def layer(self, layer: Layer, args: list[_Known]) -> list[_Known]:
        kernel, merged = layer.kernel, _merged(args)
        if layer.blocks:
            carried = [_Known(), *args[1:]] if kernel == LOOP else []
            ends = [self.block(block, carried) for block in layer.blocks]
            count = len(layer.outputs)
            return [_merged([e[n] for e in ends if e[n:]]) for n in range(count)]
        if layer.callees:
            return [self.call(layer.callees[0], args) if merged.slots else _Known()]
        if kernel == "prim::Constant":
            return [_Known(layer.weight)]
        if kernel == "prim::GetAttr" and isinstance(held := args[0].constant, Module):
            return [_Known((held.attributes | held.weights).get(layer.name))]
        if kernel == "prim::ListConstruct":
            return [_Known([arg.constant for arg in args], merged.slots)]
        if kernel in ("prim::TupleUnpack", "prim::ListUnpack"):
            return [self.part(args[0], n) for n in range(len(layer.outputs))]
        if kernel in ("prim::TupleIndex", "aten::__getitem__", "aten::get"):
            return [self.part(args[0], args[1].constant)]
        if kernel == "prim::SetAttr" or any(a.written for a in layer.schema.arguments):
            args[0].slots |= merged.slots
        if not merged.slots:  # a weight that is cast or scaled keeps its sizes
            weight = args[0].constant if args else None
            return [_Known(weight if isinstance(weight, Weight) else None)]
        slots = _merged(self.consume(layer, args)).slots
        return [_Known(None, dict(slots)) for _ in layer.outputs]

    def part(self, whole: _Known, key: Any) -> _Known:
        slots = {}
        for slot, declared in whole.slots.items():
            type_ = required(declared)
            if type_.kind == "tuple" and key in range(len(type_.args)):
                slots[(*slot, key)] = type_.args[key]
            elif type_.kind in ("list", "dict"):
                self.demands.keys[slot] += [] if key is None else [key]
                slots[(*slot, key if type_.kind == "dict" else ITEM)] = type_.args[-1]
            else:
                slots[slot] = declared
        return _Known(None, slots)

    def consume(self, layer: Layer, args: list[_Known]) -> list[_Known]:
        """Returns the arguments whose sizes the result still has."""
        name = layer.kernel.partition("::")[2]
        if name in ("eq", "ne", "__contains__") and layer.schema.plain:
            constant = _merged(args).constant
            for slot in _merged(args).slots:
                listed = constant if isinstance(constant, list) else [constant]
                self.demands.values[slot] += listed
        named = {a.name: known for a, known in zip(layer.schema.arguments, args)}
        constants = {key: known.constant for key, known in named.items()}
        is_consumed, indices = name in _MIXING, []
        for argument, known in named.items():
            slots = [_first_tensor(*pair) for pair in known.slots.items()]
            guesses = list(_guesses(name, argument, constants)) if slots else []
            if guesses and _is_index(name, argument):
                indices.append(known)
            elif guesses and "norm" not in name:
                is_consumed = True
            for slot in slots:
                shares = _shares(guesses, slots, slot) if argument != "hx" else []
                self.demands.tensors[slot] += shares + guesses
        return (
            [] if is_consumed else [a for a in args if all(a is not i for i in indices)]
        )


def _merged(items: list[_Known]) -> _Known:
    if len(items) == 1:
        return items[0]
    constants = (item.constant for item in items if item.constant is not None)
    slots = {slot: type_ for item in items for slot, type_ in item.slots.items()}
    return _Known(next(constants, None), slots)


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


def _is_index(name: str, argument: str) -> bool:
    is_subscript = argument == "indices" and "index" in name
    return is_subscript or argument in ("index", "lengths")


def _guesses(name: str, argument: str, args: dict[str, Any]) -> Iterator[Guess]:
    """What the operator takes as `argument`, the likeliest first."""
    if argument == "lengths":
        yield Guess((BATCH,), "int64", LENGTH_BOUNDS)
    elif _is_index(name, argument) or argument == "target" or name == "one_hot":
        yield from (Guess(s, "int64", (0, 1)) for s in [(BATCH,), (BATCH, LENGTH)])
    stored = args.get("params") or [v for k, v in args.items() if "bias" not in k]
    weights = [w for w in stored if isinstance(w, Weight) and w.shape]
    if not weights or "mask" in argument:
        return
    weight = weights[-1] if name == "addmm" else weights[0]
    if name.startswith("embedding") or name == "_embedding_bag":
        rows = (0, weight.shape[0] if weight.shape[0] > 2 else weight.shape[0] - 1)
        rows = rows if argument == "indices" else (0, 0)
        yield from (Guess(s, "int64", rows) for s in [(BATCH, LENGTH), (BATCH,)])
    else:
        for shape in _shapes(name, argument, args, weight, weights):
            yield Guess(shape, weight.dtype)


def _shapes(
    name: str, argument: str, args: dict[str, Any], first: Weight, weights: list[Weight]
) -> Iterator[tuple[Any, ...]]:
    sizes = first.shape
    if "conv" in name and len(sizes) - 2 in SIDES:
        is_transposed = args.get("transposed") or "transpose" in name
        channels = sizes[0] if is_transposed else sizes[1] * (args.get("groups") or 1)
        sides = [SIDES[len(sizes) - 2]] * (len(sizes) - 2)
        yield BATCH, channels, *sides
        yield (BATCH if channels == 1 else channels), *sides
        yield BATCH, *sides, channels
    elif name in _RECURRENT and argument == "hx":
        stack = (args["num_layers"] or 1) * (2 if args["bidirectional"] else 1)
        yield stack, BATCH, weights[1].shape[-1]
    elif name in _RECURRENT:
        order = 1 if args.get("batch_first", True) else -1  # a packed one does not say
        yield from ((BATCH, LENGTH)[::n] + (sizes[-1],) for n in (order, -order))
        yield BATCH, sizes[-1]
    elif name.endswith("_cell"):
        yield BATCH, (weights[1].shape if argument == "hx" else sizes)[-1]
    elif name in _ATTENTION or name == "layer_norm":
        yield BATCH, LENGTH, sizes[-1]
    elif name in _MATRIX_PRODUCTS:
        for width in sizes[-1:] if name == "linear" else sizes[-2:]:
            yield from [(BATCH, width), (BATCH, LENGTH, width), (width,)]
    elif name in ("batch_norm", "group_norm", "instance_norm"):
        yield from [(BATCH, sizes[0]), (BATCH, sizes[0], SIDES[2], SIDES[2])]
