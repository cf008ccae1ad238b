"""Quantised operators, the steps that they are lowered to, and fake quantisation."""

from __future__ import annotations

from dataclasses import replace

from x2gen.emitters.expression import code, ops
from x2gen.emitters.record import OnQuantised
from x2gen.emitters.registry import declare, pure
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.quantised import InFloats, WithWeights
from x2gen.emitters.rules.results import LIKE_INPUT, Result
from x2gen.ir.graph import Layer, const
from x2gen.ir.schema import made_schema

pure.helper("fake_quantize_per_tensor_affine", "fake_quantise", result=LIKE_INPUT)
pure.helper("fake_quantize_per_channel_affine", "fake_quantise", result=LIKE_INPUT)
pure.helper("x2gen::quantise_like x2gen::dequantise_all")
pure.emit(
    "x2gen::quantise",
    lambda x, scale, zero_point: ops.quantise(x, scale=scale, zero_point=zero_point),
)
pure.emit("x2gen::first", lambda x: x[0])
pure.emit("x2gen::dequantise", lambda x: x.dequantise())
pure.emit("x2gen::levels", lambda x: x.levels)
pure.emit("x2gen::with_levels", lambda x, levels: x.with_levels(levels))
pure.emit("x2gen::unpacked", lambda x: x.unpacked())
pure.emit("q_scale", lambda x: x.scale.item(), quantised=OnQuantised.READS)
pure.emit(
    "q_zero_point",
    lambda x: x.zero_point.astype("int64").item(),
    quantised=OnQuantised.READS,
)
pure.emit(
    "int_repr",
    lambda x: (x.levels + x.zero_point).astype("uint8"),
    result=Result(dtype.fixed("uint8"), rank.unknown),
    quantised=OnQuantised.READS,
)
pure.emit("x2gen::refused", lambda: code(None))  # the pass has given the cause
pure.helper("x2gen::add_number x2gen::multiply_by_number")


def _in_floats(name: str, lowered: InFloats, fuses: bool = False) -> None:
    declare(f"quantized::{name}", lowered=lowered)
    if fuses:
        declare(f"quantized::{name}_relu", lowered=replace(lowered, relu=True))


_SUM = InFloats("add.Tensor", "other=qb alpha", {"alpha": 1}, with_number="add_number")
_PRODUCT = InFloats("mul.Tensor", "other=qb", with_number="multiply_by_number")
_BATCH_NORM = InFloats(
    "batch_norm",
    "weight bias running_mean=mean running_var=var training momentum eps",
    {"training": False, "momentum": 0.1},
)
for _suffix in ("", "_scalar"):
    _in_floats(f"add{_suffix}", _SUM, fuses=True)
    _in_floats(f"mul{_suffix}", _PRODUCT, fuses=True)
for _suffix in ("", "1d", "2d", "3d"):
    _in_floats(f"batch_norm{_suffix}", _BATCH_NORM, fuses=True)
_in_floats("cat", InFloats("cat", "dim"), fuses=True)
_in_floats("softmax", InFloats("softmax.int", "dim dtype"))
_in_floats(
    "instance_norm",
    InFloats(
        "instance_norm",
        "weight bias running_mean running_var use_input_stats momentum eps",
        {"use_input_stats": True, "momentum": 0.1},
    ),
)
for _name, _arguments in {
    "matmul": "other=qb",
    "hardswish": "",
    "sigmoid": "",
    "leaky_relu": "negative_slope",
    "celu": "alpha",
    "elu": "alpha scale input_scale",
    "threshold": "threshold value",
    "clamp": "min max",
    "layer_norm": "normalized_shape weight bias eps",
    "group_norm": "num_groups weight bias eps",
}.items():
    _in_floats(_name, InFloats(_name, _arguments))

for _suffix, _relu in (("", False), ("_relu", True)):
    _name = f"quantized::linear{_suffix}"
    declare(_name, lowered=WithWeights("static", "linear", _relu))
    declare(
        f"{_name}_dynamic {_name}_dynamic_fp16",
        lowered=WithWeights("dynamic", "linear", _relu),
    )
    for _axes in (1, 2, 3):
        for _name in (f"conv{_axes}d", f"conv_transpose{_axes}d"):
            declare(
                f"quantized::{_name}{_suffix}",
                lowered=WithWeights("static", _name, _relu, _axes),
            )
for _name in ("lstm_cell", "gru_cell", "rnn_tanh_cell", "rnn_relu_cell"):
    declare(f"quantized::quantized_{_name}_dynamic", lowered=WithWeights("cell", _name))
for _name in ("lstm", "gru"):
    declare(f"quantized_{_name}", lowered=WithWeights("sequence", _name))
for _name in ("embedding", "embedding_bag"):
    declare(
        f"quantized::{_name}_byte quantized::{_name}_4bit",
        lowered=WithWeights("embedding", _name),
    )


def _as_hardtanh(layer: Layer) -> None:
    """Its own schema hides that it may write."""
    if (writes := layer.attrs.get("inplace")) is not None:
        name, x = (
            ("aten::hardtanh_", "self!&") if writes else ("aten::hardtanh", "self")
        )
        layer.schema = made_schema(name, x, "min_val", "max_val")
        layer.args[1:] = const(0.0), const(6.0)


def _as_namesake(layer: Layer) -> None:
    names = (argument.name for argument in layer.schema.arguments[1:])
    layer.schema = made_schema(
        layer.kernel.replace("quantized", "aten"), "self", *names
    )


def _without_relu(layer: Layer) -> None:
    """PyTorch's kernel leaves it out when the number is a tensor."""
    if layer.named["b"].type.kind == "tensor":
        layer.schema = replace(layer.schema, name="quantized::add_scalar")


declare("quantized::relu6", renamed=_as_hardtanh)
declare("quantized::max_pool1d quantized::max_pool2d", renamed=_as_namesake)
declare("quantized::add_scalar_relu", renamed=_without_relu)
