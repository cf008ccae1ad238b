"""Fake quantisation, and the steps that quantised operators are lowered to."""

from __future__ import annotations

from x2gen.emitters.expression import code, ops
from x2gen.emitters.record import Quantised
from x2gen.emitters.registry import pure
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.results import LIKE_INPUT, Result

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
pure.emit("q_scale", lambda x: x.scale.item(), quantised=Quantised.READS)
pure.emit(
    "q_zero_point",
    lambda x: x.zero_point.astype("int64").item(),
    quantised=Quantised.READS,
)
pure.emit(
    "int_repr",
    lambda x: (x.levels + x.zero_point).astype("uint8"),
    result=Result(dtype.fixed("uint8"), rank.unknown),
    quantised=Quantised.READS,
)
pure.emit("x2gen::refused", lambda: code(None))  # the pass has given the cause
