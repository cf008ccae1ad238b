"""Unpack the C++ objects that hold the weights of quantised layers."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from x2gen.ir.packed import Packed, PackedCell

_GEOMETRY = ("stride", "padding", "output_padding", "dilation", "groups", "transpose")


def read_packed(holder: Any) -> Packed | PackedCell | None:
    """None for an object of any other class."""
    kind = holder._type().qualified_name().removeprefix("__torch__.torch.classes.")
    if kind == "quantized.LinearPackedParamsBase":
        return _layer(holder, {})
    if kind in ("quantized.Conv2dPackedParamsBase", "quantized.Conv3dPackedParamsBase"):
        return _layer(holder, {name: getattr(holder, name)() for name in _GEOMETRY})
    if kind == "quantized.EmbeddingPackedParamsBase":
        operators = torch.ops.quantized
        look_up = {8: operators.embedding_byte, 4: operators.embedding_4bit}
        rows = torch.arange(len(holder.unpack()))
        return Packed(look_up[holder.bit_rate()](holder, rows).numpy())
    if kind == "rnn.CellParamsBase":
        (form, _, _, flags, layers), _ = holder.__getstate__()
        if form in ("quantized_dynamic", "quantized_fp16"):
            return PackedCell(_layer(layers[0], {}), _layer(layers[1], {}), any(flags))
    return None


def _layer(holder: Any, geometry: dict[str, Any]) -> Packed:
    weight, bias = holder.unpack()
    bias = None if bias is None else bias.numpy(force=True)
    if not weight.is_quantized:
        return Packed(weight.float().numpy(), None, bias)
    if weight.qscheme() == torch.per_tensor_affine:
        scale, zero_point = np.array([weight.q_scale()]), weight.q_zero_point()
    else:
        shape = [1] * weight.dim()
        shape[weight.q_per_channel_axis()] = -1
        scale = weight.q_per_channel_scales().numpy()
        zero_point = weight.q_per_channel_zero_points().numpy().reshape(shape)
    levels = weight.int_repr().numpy().astype(np.int16) - zero_point
    levels = levels.astype(np.int16 if np.any(zero_point) else np.int8)
    outputs = len(levels)
    if geometry.get("transpose"):
        outputs = levels.shape[1] * geometry["groups"]
    return Packed(levels, np.resize(scale, outputs).astype(np.float32), bias, geometry)
