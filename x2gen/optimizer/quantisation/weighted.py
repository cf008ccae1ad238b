"""Operators with packed weights become calls of ready-made layers that hold them."""

from __future__ import annotations

from typing import Any

import numpy as np

from x2gen.emitters.registry import record_of
from x2gen.emitters.rules.quantised import WithWeights
from x2gen.ir.graph import Const, Layer, Member, Operand, Value, const, producer
from x2gen.ir.packed import Packed, PackedCell
from x2gen.ir.program import Module, Setting, Stock
from x2gen.ir.types import ANY, TENSOR, UNKNOWN, Type
from x2gen.ir.weights import Weight
from x2gen.ir.windows import compact
from x2gen.optimizer.quantisation.operators import output_grid
from x2gen.optimizer.quantisation.steps import FLOATS, Refusal, Steps, stored
from x2gen.optimizer.stand_ins import call_of, stand_in

_READY_MADE = Type("module", name="torch.ao.ReadyMade")


def takes_floats(layer: Layer) -> bool:
    """Whether it is a quantised operator that takes and gives ordinary tensors."""
    form = record_of(layer).lowered
    return isinstance(form, WithWeights) and form.kind != "static"


def has_weights(layer: Layer) -> bool:
    return isinstance(record_of(layer).lowered, WithWeights)


class Unpacker:
    """Gives one module a child or a buffer for each packed weight that it uses."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.made: dict[tuple[Any, ...], Member] = {}

    def lower(self, layer: Layer) -> list[Layer]:
        steps, form = Steps(layer), record_of(layer).lowered
        assert isinstance(form, WithWeights)
        if form.kind == "static":
            self.static(steps, form.name, form.axes, form.relu)
        elif form.kind == "dynamic":
            reduces = stored(layer.named.get("reduce_range", const(False)))
            child = self.dynamic(form.name, _packed(layer.args[1]), reduces)
            output = _call(steps, child, layer.args[0])
            if form.relu:
                steps.apply("aten::relu", input=output)
        elif form.kind == "cell":
            self.cell(steps, form.name)
        elif form.kind == "sequence":
            self.sequence(steps, form.name)
        else:
            self.embedding(steps)
        return steps.finished()

    def child(
        self, name: str, key: tuple[Any, ...], stock: Stock, arrays: dict[str, Any]
    ) -> Member:
        if key not in self.made:
            module = self.module
            name = module.free_name(name)
            child = Module(_READY_MADE, (*module.path, name), stock=stock)
            is_stock = stock.name.startswith("nn.")
            for weight, data in arrays.items():
                child.weights[weight] = Weight(data, str(data.dtype), is_stock)
            facts = UNKNOWN if "zero_point" in arrays else FLOATS
            child.methods["forward"] = stand_in(child, [TENSOR], TENSOR, facts)
            module.children[name] = child
            self.made[key] = Member((name,), child.type, child)
        return self.made[key]

    def static(self, steps: Steps, name: str, rank: int, has_relu: bool) -> None:
        layer = steps.original
        packed, grid = _packed(layer.args[1]), tuple(map(stored, output_grid(layer)))
        if None in grid:
            raise Refusal("the scale and zero point of its result must be constants")
        arrays = _arrays(packed)
        for part, number in zip(("scale", "zero_point"), grid):
            arrays[part] = np.array(number, np.float32)
        if rank == 1:  # packed as an image of one row
            arrays["weight"] = packed.weight[:, :, 0]
        stock = _convolution(packed, rank) if rank else _linear("Quantised", packed)
        stock.settings.append(Setting("relu", has_relu, False))
        child = self.child(name, (packed, has_relu, *grid), stock, arrays)
        _call(steps, child, layer.args[0])

    def dynamic(self, name: str, packed: Packed, reduce_range: object) -> Member:
        if packed.scale is None:
            sizes = [Setting("in_features", packed.weight.shape[1])]
            sizes.append(Setting("out_features", packed.weight.shape[0]))
            stock = Stock("nn.Linear", sizes, transposed=("weight",))
        elif reduce_range is None:
            raise Refusal("reduce_range must be a constant")
        else:
            stock = _linear("Dynamic", packed)
            stock.settings.append(Setting("reduce_range", reduce_range, True))
        return self.child(name, (packed, reduce_range), stock, _arrays(packed))

    def cell(self, steps: Steps, operator: str) -> None:
        """The packed layers hold the biases too."""
        named = steps.original.named
        layers = {
            name: self.dynamic(name[2:], _packed(named[name]), True)
            for name in ("w_ih", "w_hh")
        }
        given = {"input": named["input"], "hx": named["hx"], **layers}
        steps.apply(f"aten::{operator}", **given)
        steps.adopt_other_outputs()

    def sequence(self, steps: Steps, operator: str) -> None:
        named = steps.original.named
        if operator == "lstm" and stored(named.pop("use_dynamic")) is not True:
            raise Refusal("only dynamic quantisation is supported")
        named.pop("dtype", None)
        sides = ["", "_reverse"][: 2 if stored(named["bidirectional"]) else 1]
        layers: list[Operand] = []
        for index, cell in enumerate(_cells(named["params"], steps.original)):
            suffix = f"_l{index // len(sides)}{sides[index % len(sides)]}"
            ih = self.dynamic(f"ih{suffix}", cell.from_input, cell.reduce_range)
            hh = self.dynamic(f"hh{suffix}", cell.from_hidden, cell.reduce_range)
            is_float = cell.from_hidden.scale is None
            layers += [
                ih,
                hh if is_float else steps.apply("x2gen::unpacked", ANY, x=hh),
            ]
        named |= {"params": steps.list_of(layers), "has_biases": const(False)}
        steps.apply(f"aten::{operator}", **named)
        steps.adopt_other_outputs()

    def embedding(self, steps: Steps) -> None:
        named = steps.original.named
        packed = _packed(named["weight"])
        if named["pruned_weights"] != const(False):
            raise Refusal("pruned embeddings are not supported")
        if (packed,) not in self.made:
            table = Weight(packed.weight, "float32")
            self.made[packed,] = self.module.add_weight("weight", table)
        given = {"weight": self.made[packed,], "indices": named["indices"]}
        off = {"scale_grad_by_freq": const(False), "sparse": const(False)}
        if "offsets" not in named:
            steps.apply("aten::embedding", **given, padding_idx=const(-1), **off)
            return
        if named["offsets"].type != TENSOR or named["mode"] != const(0):
            raise Refusal("only sums of bags with offsets are supported")
        kept = ("offsets", "mode", "per_sample_weights", "include_last_offset")
        steps.apply(
            "aten::embedding_bag", **given, **{k: named[k] for k in kept}, **off
        )


def _call(steps: Steps, child: Member, x: Operand) -> Value:
    return steps.add(call_of(child.target.methods["forward"], child.path, [x]))


def _packed(operand: Operand) -> Packed:
    packed = stored(operand)
    if not isinstance(packed, Packed):
        raise Refusal("its packed weights must be stored in the file")
    return packed


def _cells(params: Operand, user: Layer) -> list[PackedCell]:
    """A scripted layer collects them by appending, and those appends are dropped."""
    cells = params.value if isinstance(params, Const) else []
    if user.library and (built := producer(params, "prim::ListConstruct")):
        users = [other for other in built.output.uses if isinstance(other, Layer)]
        added = [other.args[1] for other in users if other.kernel == "aten::append"]
        cells = [stored(cell) for cell in (*built.args, *added)]
    if not cells or not all(isinstance(cell, PackedCell) for cell in cells):
        raise Refusal("its packed weights are not stored in a form that is supported")
    return cells


def _arrays(packed: Packed) -> dict[str, np.ndarray]:
    arrays = {"weight": packed.weight}
    if packed.scale is not None:
        arrays["weight_scale"] = packed.scale
    zeros = np.zeros(len(arrays.get("weight_scale", packed.weight)), np.float32)
    return arrays | {"bias": zeros if packed.bias is None else packed.bias}


def _weight_dtype(packed: Packed) -> Setting:
    return Setting("weight_dtype", str(packed.weight.dtype), "int8")


def _linear(kind: str, packed: Packed) -> Stock:
    outputs, inputs = packed.weight.shape
    sizes = [Setting("in_features", inputs), Setting("out_features", outputs)]
    return Stock(f"ops.{kind}Linear", [*sizes, _weight_dtype(packed)])


def _convolution(packed: Packed, rank: int) -> Stock:
    geometry, shape = packed.geometry, packed.weight.shape
    channels = [shape[1] * geometry["groups"], shape[0]]
    inputs, outputs = channels[::-1] if geometry["transpose"] else channels

    def sizes(name: str) -> Any:
        return compact(geometry[name][-rank:])

    if any(a >= b for a, b in zip(geometry["output_padding"], geometry["stride"])):
        raise Refusal("output_padding must be less than the stride")
    extra = sizes("output_padding") if geometry["transpose"] else None
    settings = [
        Setting("in_channels", inputs),
        Setting("out_channels", outputs),
        Setting("kernel_size", shape[-rank:]),
        Setting("stride", sizes("stride"), 1),
        Setting("padding", sizes("padding"), 0),
        Setting("dilation", sizes("dilation"), 1),
        Setting("groups", geometry["groups"], 1),
        Setting("output_padding", extra, None),
        _weight_dtype(packed),
    ]
    return Stock("ops.QuantisedConv", settings)
