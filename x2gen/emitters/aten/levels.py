"""PT2E's `quantized_decomposed` operators, whose levels are ordinary integer tensors."""

from __future__ import annotations

from x2gen.emitters.expression import ops
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import pure
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.results import LIKE_INPUT, LIKE_INPUT_OR_ASKED, Result
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer


def _named(names: str) -> str:
    return " ".join(f"quantized_decomposed::{name}" for name in names.split())


def _real_dtype(layer: Layer) -> str | None:
    asked = layer.named.get("out_dtype") or layer.named["output_dtype"]
    if asked.type.kind == "none":
        return "float32"
    return dtypes.BY_CODE.get(getattr(asked, "value", -1))


def _grid(of_rank: rank.Rule) -> Result:
    scale = Result(dtype.fixed("float64"), of_rank)
    return scale.then(Result(dtype.fixed("int64"), of_rank))


def _of_scale(layer: Layer) -> str | None:
    known = dtype.same(layer)
    return "float32" if known == "float16" else known


for _way in ("tensor", "channel", "token", "channel_group"):
    pure.helper(
        _named(f"quantize_per_{_way}"),
        f"quantise_per_{_way}",
        result=LIKE_INPUT_OR_ASKED,
        tags=Tag.QUANTISES,
    )
    pure.helper(
        _named(f"dequantize_per_{_way}"),
        f"dequantise_per_{_way}",
        ignores="quant_min quant_max dtype",
        result=Result(_real_dtype, rank.kept),
    )
pure.helper(
    _named("choose_qparams"),
    "affine_scale",
    ignores="dtype",
    result=_grid(rank.exactly(1)),
)
pure.helper(
    _named("choose_qparams_symmetric"), "symmetric_scale", result=_grid(rank.exactly(1))
)
pure.helper(
    _named(
        "choose_qparams_per_token_asymmetric _choose_qparams_per_token_asymmetric_impl"
    ),
    "affine_token_scales",
    ignores="dtype",
    result=_grid(rank.kept),
)
_SCALES = Result(_of_scale, rank.kept)
pure.helper(
    _named("choose_qparams_per_token"),
    "symmetric_token_scales",
    ignores="dtype",
    result=_SCALES.then(_SCALES),
)
pure.emit(
    _named("fake_quant_per_channel"),
    lambda x, scales, zero_points, axis, quant_min, quant_max: ops.fake_quantise(
        x, scales, zero_points, quant_min, quant_max, axis=axis
    ),
    result=LIKE_INPUT,
)
pure.emit(
    _named("convert_element_type"),
    lambda x, dtype: ops.cast(x, dtype),
    result=LIKE_INPUT_OR_ASKED,
)
