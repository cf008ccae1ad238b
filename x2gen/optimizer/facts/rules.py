"""The dtype and rank of each operator's result. An operator not listed gives nothing.

A wrong rule gives wrong code, so a rule says only what always holds.
"""

from __future__ import annotations

from collections.abc import Callable

from x2gen.emitters.rules import dtype, rank
from x2gen.ir import dtypes
from x2gen.ir.effects import aten
from x2gen.ir.graph import Layer
from x2gen.ir.types import UNKNOWN, Facts
from x2gen.optimizer.facts.demands import WEIGHTED

_RULES: dict[str, tuple[dtype.Rule, rank.Rule]] = {}


def output_facts(layer: Layer) -> list[Facts]:
    if layer.weight:
        return [layer.weight.facts]
    if whole := _WHOLE_RULES.get(layer.kernel):
        return [whole(layer)]
    if layer.declared:
        return [layer.declared]
    rule = _RULES.get(layer.kernel)
    if rule is None or layer.schema.plain:
        return [UNKNOWN] * len(layer.outputs)
    shape = rule[1](layer)
    first = Facts(rule[0](layer), shape.rank, shape.min_rank)
    indices = Facts("int64", shape.rank, shape.min_rank)
    rest = indices if layer.kernel in _WITH_INDICES else UNKNOWN
    return [first, *[rest] * len(layer.outputs)][: len(layer.outputs)]


def _attended(layer: Layer) -> Facts:
    weights, query = layer.named["out_proj_weight"].facts, layer.named["query"].facts
    known = weights.dtype if weights.dtype in dtypes.REAL else None
    return Facts(items=(Facts(known, query.rank, 2), UNKNOWN))


# For a result that a dtype and a rank do not describe.
_WHOLE_RULES: dict[str, Callable[[Layer], Facts]] = {
    "x2gen::multi_head_attention": _attended,
}


def _rule(of_dtype: dtype.Rule, of_rank: rank.Rule, names: str) -> None:
    _RULES.update(dict.fromkeys(aten(names), (of_dtype, of_rank)))


_WITH_INDICES = aten("""
    max min sort topk kthvalue median mode cummax cummin max_pool1d_with_indices
    max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool1d
    adaptive_max_pool2d adaptive_max_pool3d
    """)

_rule(dtype.same, rank.kept, " ".join(WEIGHTED))
_rule(dtype.same, rank.projected, "linear")
_rule(
    dtype.same,
    rank.kept,
    """
    relu relu6 gelu silu mish elu selu celu leaky_relu hardtanh hardswish hardsigmoid
    softplus log_sigmoid prelu glu threshold neg floor ceil round trunc sign frac clone
    contiguous detach dropout feature_dropout alpha_dropout batch_norm layer_norm
    group_norm instance_norm rms_norm max_pool1d max_pool2d max_pool3d avg_pool1d
    avg_pool2d avg_pool3d adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d
    max_pool1d_with_indices max_pool2d_with_indices max_pool3d_with_indices
    adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d upsample_nearest1d
    upsample_nearest2d upsample_nearest3d upsample_linear1d upsample_bilinear2d
    upsample_bicubic2d upsample_trilinear3d x2gen::interpolate grid_sampler pad
    constant_pad_nd reflection_pad1d reflection_pad2d replication_pad1d
    replication_pad2d pixel_shuffle pixel_unshuffle channel_shuffle t transpose
    swapaxes movedim slice narrow flip roll tril triu chunk split split_with_sizes
    unsafe_chunk tensor_split sort topk cummax cummin index_put index_select index_add
    index_copy index_fill scatter scatter_add scatter_reduce bitwise_not fill zero
    uniform _weight_norm prim::data
    """,
)
_rule(dtype.same, rank.broadcast, "masked_fill")
_rule(dtype.part(dtype.same), rank.kept, "abs real imag")
_rule(
    dtype.asked_or(dtype.same),
    rank.kept,
    "softmax log_softmax zeros_like ones_like full_like",
)
_rule(dtype.asked_or(dtype.same), rank.kept, "empty_like rand_like randn_like")
_rule(
    dtype.floating(dtype.same),
    rank.kept,
    """
    sigmoid tanh exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sin cos tan
    asin acos atan sinh cosh erf erfc
    """,
)
_rule(
    dtype.promoted(), rank.broadcast, "add sub rsub mul pow remainder fmod floor_divide"
)
_rule(dtype.promoted(), rank.broadcast, "maximum minimum __and__ __or__ __xor__")
_rule(
    dtype.promoted(),
    rank.broadcast,
    "bitwise_and bitwise_or bitwise_xor clamp_min clamp_max",
)
_rule(dtype.promoted(0, 3), rank.broadcast, "clamp clip")
_rule(dtype.divided, rank.broadcast, "div")
_rule(
    dtype.fixed("bool"),
    rank.broadcast,
    "eq ne lt le gt ge logical_and logical_or logical_xor",
)
_rule(dtype.fixed("bool"), rank.kept, "logical_not isnan isinf isfinite")
_rule(
    lambda layer: dtype.promoted(1, 3)(layer) if len(layer.args) > 1 else "int64",
    lambda layer: rank.broadcast(layer) if len(layer.args) > 1 else Facts(rank=1),
    "where",
)
_rule(dtype.converted, rank.kept, "to type_as")
_rule(dtype.asked_or(dtype.summed), rank.reduced, "sum prod")
_rule(dtype.asked_or(dtype.summed), rank.kept, "cumsum cumprod")
_rule(dtype.asked_or(dtype.same), rank.reduced, "mean")
_rule(dtype.same, rank.reduced, "amax amin")
_rule(dtype.asked_or(dtype.real), rank.reduced, "var std norm linalg_vector_norm")
_rule(dtype.floating(dtype.same), rank.reduced, "logsumexp")
_rule(
    lambda layer: (dtype.promoted() if "other" in layer.named else dtype.same)(layer),
    rank.reduced,
    "max min",
)
_rule(dtype.fixed("int64"), rank.reduced, "argmax argmin")
_rule(dtype.fixed("int64"), rank.kept, "argsort")
_rule(dtype.fixed("int64"), rank.exactly(2), "nonzero")
_rule(
    lambda layer: "bool" if dtype.same(layer) == "bool" else None,
    rank.reduced,
    "any all",
)
_rule(dtype.same, rank.sized, "reshape expand repeat permute broadcast_to _unsafe_view")
_rule(
    lambda layer: None if "dtype" in layer.named else dtype.same(layer),
    rank.sized,
    "view",
)
_rule(dtype.same, rank.like("other"), "view_as reshape_as expand_as")
_rule(dtype.same, rank.like("index"), "gather")
_rule(dtype.same, rank.flattened, "flatten")
_rule(dtype.same, rank.plus(1), "unsqueeze")
_rule(dtype.same, rank.plus(-1), "select unbind")
_rule(dtype.same, rank.subscripted, "x2gen::subscript")
_rule(dtype.same, rank.unknown, "squeeze index unfold im2col col2im diagonal")
_rule(dtype.same, rank.at_least(1), "unflatten masked_select")
_rule(dtype.either_operand, rank.multiplied, "matmul mm bmm")
_rule(dtype.either_operand, rank.exactly(2), "addmm")
_rule(dtype.either_operand, rank.exactly(3), "baddbmm")
_rule(dtype.either_operand, rank.at_least(2), "scaled_dot_product_attention")
_rule(dtype.same, rank.like("indices", 1), "embedding")
_rule(dtype.joined, rank.concatenated, "cat concat concatenate")
_rule(dtype.joined, rank.stacked, "stack")
_rule(dtype.asked_or(dtype.fixed("float32")), rank.sized, "zeros ones empty rand randn")
_rule(dtype.asked_or(dtype.same), rank.sized, "new_zeros new_ones new_empty new_full")
_rule(dtype.asked_or(dtype.of_scalars("fill_value")), rank.sized, "full")
_rule(
    dtype.asked_or(dtype.of_scalars("start", "end", "step")), rank.exactly(1), "arange"
)
_rule(dtype.asked_or(dtype.of_scalars("t", "data")), rank.nested, "tensor as_tensor")
_rule(dtype.asked_or(dtype.fixed("float32")), rank.exactly(0), "scalar_tensor")
_rule(dtype.boxed, rank.exactly(0), "prim::NumToTensor")
_rule(dtype.of_floats, rank.contracted, "einsum")
_rule(dtype.of_floats, rank.exactly(2), "outer")
_rule(dtype.either_operand, rank.at_least(2), "_grouped_mm")
_rule(dtype.of_floats, rank.at_least(2), "cdist")
_rule(dtype.of_floats, rank.broadcast, "lerp addcmul addcdiv atan2 linalg_cross")
_rule(dtype.of_floats, rank.unknown, "cosine_similarity pairwise_distance tensordot")
_rule(dtype.asked_or(dtype.of_floats), rank.unknown, "linalg_norm")
_rule(
    dtype.same,
    rank.kept,
    "inverse linalg_inv linalg_cholesky fft_fftshift fft_ifftshift",
)
_rule(dtype.same, rank.at_least(1), "repeat_interleave")
for _suffix in ("", "2", "n"):
    _rule(
        dtype.spectrum,
        rank.kept,
        f"fft_fft{_suffix} fft_ifft{_suffix} fft_rfft{_suffix}",
    )
    _rule(dtype.part(dtype.spectrum), rank.kept, f"fft_irfft{_suffix}")
