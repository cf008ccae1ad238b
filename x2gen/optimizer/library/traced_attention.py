"""Read the arguments of a `MultiheadAttention` from the operators that it ran.

The reading goes backwards from the result, and takes only torch's own steps. A hook or
a patch adds another, and the method then stays as it is.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from x2gen.analysis import effects
from x2gen.emitters.registry import record_of
from x2gen.ir.graph import (
    IF,
    Const,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    const,
    is_training_flag,
    producer,
)

_NONE = const(None)
_RESHAPES = "view|reshape|alias|contiguous|flatten"
_UNPACKING = ("contiguous", "squeeze -2", "transpose 0 -2", "unsqueeze 0", "unflatten")
# Around the layer, for a batch that comes first and for no batch.
_TO_RESULT = {"transpose 1 0": "transpose 1 0", "unsqueeze 1": "squeeze 1"}
# For the query, the key and the value: which part of the weight, of how many, and then
# which part of the product.
_PROJECTIONS = (
    [(0, 1, 0), (0, 1, 1), (0, 1, 2)],
    [(0, 2, None), (1, 2, 0), (1, 2, 1)],
    [(0, 3, None), (1, 3, None), (2, 3, None)],
)
_SEPARATE = ("q_proj_weight", "k_proj_weight", "v_proj_weight")


class _Unlike(Exception):
    """The method does something that torch's does not."""


@dataclass
class Attention:
    arguments: dict[str, Operand]
    projection: Layer  # the last linear layer, or the call that stands for it
    turn: Layer | None  # that brings the batch first again
    results: list[int | None]  # 0 for the output, and 1 for the weights
    float_masks: list[Value]  # those that it took as they came


def read_attention(method: Function, results: list[Operand]) -> Attention | None:
    for output in results:
        try:
            return _Reading(method).of(output, results)
        except _Unlike:
            continue
    return None


def _require(condition: object) -> None:
    if not condition:
        raise _Unlike


class _Reading:
    def __init__(self, method: Function) -> None:
        self.method = method
        self.taken: set[Layer] = set()
        self.found: dict[str, Operand] = {}
        self.shares: Operand | None = None  # each key's, after dropout
        self.first_step = ""
        self.float_masks: list[Value] = []

    def step(self, value: Operand, pattern: str) -> Layer | None:
        """Its maker, if that has one of the names, and the numbers after its operand."""
        names, *numbers = pattern.split()
        layer = value.producer if isinstance(value, Value) else None
        name = layer.kernel.rpartition("::")[2].rstrip("_") if layer else ""
        if layer and name in names.split("|"):
            if layer.args[1 : 1 + len(numbers)] == [const(int(n)) for n in numbers]:
                self.taken.add(layer)
                return layer
        return None

    def needed(self, value: Operand, pattern: str) -> Layer:
        if not (layer := self.step(value, pattern)):
            raise _Unlike
        return layer

    def before(self, value: Operand, *patterns: str) -> Operand:
        for pattern in patterns:
            value = self.needed(value, pattern).args[0]
        return value

    def before_any(self, value: Operand, *patterns: str) -> Operand:
        """Each step may be missing, as a reshape to the same shape is."""
        for pattern in patterns:
            value = layer.args[0] if (layer := self.step(value, pattern)) else value
        return value

    def of(self, output: Operand, results: list[Operand]) -> Attention:
        flat, turn = output, None
        for first, last in _TO_RESULT.items():
            if layer := self.step(output, last):
                flat, self.first_step = layer.args[0], first
                turn = layer if first == last else None
        self.found["batch_first"] = const(bool(turn))
        projection = self.out_projection(self.before(flat, "view"))
        given = projection.args[bool(projection.callees)]
        heads = self.before_any(given, _RESHAPES, _RESHAPES)
        self.attended(heads)
        places = [
            0 if r is output else None if r == _NONE else self.weights(r)
            for r in results
        ]
        for layer in self.method.body.layers:  # a causal mask is prepared, and not used
            if layer.outputs and not layer.output.uses:
                self.as_given(layer.output)
        others = (layer for layer in self.method.body.layers if layer not in self.taken)
        _require(not any(map(effects.has_effect, others)))
        return Attention(self.found, projection, turn, places, self.float_masks)

    def out_projection(self, value: Operand) -> Layer:
        """An exported file has a call, which stays so that its weight keeps its layout."""
        if call := self.step(value, "CallMethod"):
            _require(_path(call.args[0]) == "out_proj")
            _require(call.callees[0].owner.class_name == "Linear")
            self.found.update(out_proj_weight=_NONE, out_proj_bias=_NONE)
            return call
        layer = self.linear(value)
        _, weight, bias = layer.args
        _require(_path(weight) == "out_proj.weight")
        _require(bias == _NONE or _path(bias) == "out_proj.bias")
        self.found.update(out_proj_weight=weight, out_proj_bias=bias)
        return layer

    def linear(self, value: Operand) -> Layer:
        layer = value.producer if isinstance(value, Value) else None
        if not layer or record_of(layer).module != "Linear":
            raise _Unlike
        self.taken.add(layer)
        return layer

    def attended(self, value: Operand) -> None:
        if order := self.step(value, "permute"):
            _require(_items(order.args[1]) == [*map(const, (2, 0, 1, 3))])
            self.fused(self.needed(order.args[0], "scaled_dot_product_attention"))
        else:
            self.spelled_out(self.needed(self.before(value, "transpose 0 1"), "bmm"))

    def fused(self, layer: Layer) -> None:
        *given, mask, rate, is_causal = layer.args[:6]
        _require(all(arg in (_NONE, const(False)) for arg in layer.args[6:]))
        self.projections([self.before_any(x, _RESHAPES) for x in given])
        self.masks(self.before_any(mask, f"unsqueeze|{_RESHAPES}"))
        training: Operand = const(rate != const(0.0))
        if choice := self.by_mode(rate):
            training, (rate, otherwise) = choice.args[0], _results(choice)
            _require(otherwise == const(0.0))
        _require(isinstance(rate, Const) and isinstance(is_causal, Const))
        self.found.update(dropout_p=rate, training=training, hides_future=is_causal)
        self.found["need_weights"] = const(False)

    def spelled_out(self, product: Layer) -> None:
        self.shares, value = product.args
        softmax = self.needed(self.before_dropout(self.shares), "softmax -1")
        scores = self.needed(softmax.args[0], "bmm|baddbmm")
        *mask, query, key = scores.args[:3]
        _require(softmax.args[2] == _NONE and {*scores.args[3:]} <= {const(1)})
        query, scale = self.needed(query, "mul").args
        head_size = self.projections(
            [query, self.before(key, "transpose -2 -1"), value]
        )
        _require(math.isclose(getattr(scale, "value", 0), head_size**-0.5))
        self.masks(mask[0] if mask else _NONE)

    def by_mode(self, value: Operand) -> Layer | None:
        choice = producer(value, IF)
        if choice and is_training_flag(choice.args[0]) and len(choice.outputs) == 1:
            return choice
        return None

    def before_dropout(self, value: Operand) -> Operand:
        choice = self.by_mode(value)
        dropped, kept = _results(choice) if choice else (value, None)
        if not (layer := self.step(dropped, "dropout")):
            return value
        given, rate, training = layer.args
        if choice:
            _require(given is kept and training == const(True))
            _require([*choice.walk()] == [choice, layer])
            self.taken.add(choice)
            training = choice.args[0]
        _require(not isinstance(rate, Value) and not isinstance(training, Value))
        self.found.update(dropout_p=rate, training=training)
        return given

    def weights(self, value: Operand) -> int:
        if self.first_step.startswith("unsqueeze"):
            value = self.before(value, "squeeze 0")
        if mean := self.step(value, "mean"):
            _require(_items(mean.args[1]) == [const(1)])
            _require(mean.args[2:] == [const(False), _NONE])
        self.found["average_attn_weights"] = const(bool(mean))
        _require(self.before(mean.args[0] if mean else value, "view") is self.shares)
        return 1

    def projections(self, heads: list[Operand]) -> int:
        """Gives the size of a head."""
        parts = [self.before(x, "transpose 0 1") for x in heads]
        layout, weights, biases = [], [], []
        for name, part in zip(("query", "key", "value"), parts):
            product, place = self.before_any(part, _RESHAPES, _RESHAPES), None
            if picked := self.step(product, "select 0"):
                place = picked.attrs.get("index")
                product = self.before(picked.args[0], *_UNPACKING)
            given, weight, bias = self.linear(product).args
            self.found[name] = self.parameter(
                self.before(given, *filter(None, [self.first_step]))
            )
            weight, index, count = self.part_of(weight)
            bias, *of_bias = self.part_of(bias)
            if _path(weight) in _SEPARATE:
                index, count = _SEPARATE.index(_path(weight)), 3
                self.found["use_separate_proj_weight"] = const(True)
            _require(bias == _NONE or of_bias == [index, count])
            layout.append((index, count, place))
            weights.append(weight)
            biases.append(bias)
        _require(layout in _PROJECTIONS and len({*biases}) == 1)
        _require({*map(_path, weights)} in ({"in_proj_weight"}, {*_SEPARATE}))
        _require(biases[0] == _NONE or _path(biases[0]) == "in_proj_bias")
        self.found.update(in_proj_weight=_NONE, in_proj_bias=biases[0])
        self.found.update((_path(weight), weight) for weight in weights)
        width = weights[0].target.shape[1]  # type: ignore[union-attr]
        count = _count_of_heads(self.step(parts[0], "view"), width)
        self.found["num_heads"] = const(count)
        return width // count

    def part_of(self, value: Operand) -> tuple[Operand, int, int]:
        if not (unpack := self.step(value, "ListUnpack")):
            return value, 0, 1
        whole = self.before(unpack.args[0], "chunk|split_with_sizes")
        return whole, list[Operand](unpack.outputs).index(value), len(unpack.outputs)

    def masks(self, mask: Operand) -> None:
        if mask == _NONE:
            return
        total = self.step(mask, "add")
        _require(not total or total.args[2] == const(1))
        for part in total.args[:2] if total else [mask]:
            name = "attn_mask"
            if for_heads := self.step(self.before_any(part, _RESHAPES), "expand"):
                name, part = "key_padding_mask", self.before(for_heads.args[0], "view")
            elif self.found["num_heads"] == const(1):  # then nothing is expanded
                self.needed(part, "unsqueeze 0")
            _require(name not in self.found)
            part = self.before_any(part, "unsqueeze 0")
            self.found[name] = given = self.parameter(self.as_given(part))
            self.float_masks += [given] if given is part else []

    def as_given(self, mask: Operand) -> Operand:
        """Before torch made a boolean one into numbers."""
        if filled := self.step(mask, "masked_fill"):
            zeros, mask, filler = filled.args
            _require(self.before(zeros, "zeros_like") is mask)
            _require(filler == const(-math.inf))
        return mask

    def parameter(self, value: Operand) -> Value:
        if not (isinstance(value, Value) and value in self.method.params):
            raise _Unlike
        return value


def _count_of_heads(view: Layer | None, width: int) -> int:
    """From the query's shape, `[length, batch * heads, head size]`."""
    if not view:
        return 1
    sizes = _items(view.args[1])
    _require(len(sizes) == 3)
    if isinstance(sizes[2], Const):
        return width // sizes[2].value
    unboxed = getattr(sizes[1], "producer", None)
    product = getattr(unboxed.args[0], "producer", None) if unboxed else None
    count = product.attrs.get("other") if product else None
    _require(type(count) is int)
    return count or 1


def _path(operand: Operand) -> str:
    return ".".join(operand.path) if isinstance(operand, Member) else ""


def _results(choice: Layer) -> list[Operand]:
    return [block.results[0] for block in choice.blocks]


def _items(operand: Operand) -> list[Operand]:
    if isinstance(operand, Const):
        return [*map(const, operand.value or ())]
    built = producer(operand, "prim::ListConstruct")
    return [*built.args] if built else []
