"""Fake quantisation, and the steps that quantised operators are lowered to."""

from __future__ import annotations

from x2gen.emitters.expression import code, ops
from x2gen.emitters.registry import emit, helper

helper("fake_quantize_per_tensor_affine", "fake_quantise")
helper("fake_quantize_per_channel_affine", "fake_quantise")
helper("x2gen::quantise_like x2gen::dequantise_all")
emit(
    "x2gen::quantise",
    lambda x, scale, zero_point: ops.quantise(x, scale=scale, zero_point=zero_point),
)
emit("x2gen::first", lambda x: x[0])
emit("x2gen::dequantise", lambda x: x.dequantise())
emit("x2gen::levels", lambda x: x.levels)
emit("x2gen::with_levels", lambda x, levels: x.with_levels(levels))
emit("x2gen::unpacked", lambda x: x.unpacked())
emit("q_scale", lambda x: x.scale.item())
emit("q_zero_point", lambda x: x.zero_point.astype("int64").item())
emit("int_repr", lambda x: (x.levels + x.zero_point).astype("uint8"))
emit("x2gen::refused", lambda: code(None))  # the pass has given the cause
