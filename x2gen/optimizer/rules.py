"""The dtype and rank of each operator's result. An operator not listed gives nothing.

A wrong rule gives wrong code, so a rule says only what always holds.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from x2gen.ir import dtypes
from x2gen.ir.effects import aten
from x2gen.ir.graph import Const, Layer, Member, Operand, fixed_items, producer
from x2gen.ir.program import Module
from x2gen.ir.subscript import INDEX, NEW_AXIS, SLICE
from x2gen.ir.types import TENSOR, UNKNOWN, Facts, list_of

_DtypeRule = Callable[[Layer], "str | None"]
_RankRule = Callable[[Layer], Facts]  # only its rank and min_rank count
_RULES: dict[str, tuple[_DtypeRule, _RankRule]] = {}


def output_facts(layer: Layer) -> list[Facts]:
    if layer.kernel == "prim::Constant":
        return [layer.detail.facts]
    if layer.kernel == "x2gen::multi_head_attention" and layer.detail:
        dtype, query = layer.detail.items[0].dtype, layer.named["query"].facts
        return [Facts(items=(Facts(dtype, query.rank, 2), UNKNOWN))]
    if isinstance(layer.detail, Facts):  # the pass that made the layer knew
        return [layer.detail]
    rule = _RULES.get(layer.kernel)
    if rule is None or layer.schema.plain:
        return [UNKNOWN] * len(layer.outputs)
    shape = rule[1](layer)
    first = Facts(rule[0](layer), shape.rank, shape.min_rank)
    indices = Facts("int64", shape.rank, shape.min_rank)
    rest = indices if layer.kernel in _WITH_INDICES else UNKNOWN
    return [first, *[rest] * len(layer.outputs)][: len(layer.outputs)]


def demands(layer: Layer) -> Iterator[tuple[Operand, Facts]]:
    """What an operator's input must be, or PyTorch raises."""
    kernel = layer.kernel
    if kernel in _WEIGHTED and isinstance(weight := layer.named["weight"], Member):
        rank = weight.facts.rank or 0
        exact = rank if kernel in ("aten::_convolution", "aten::convolution") else None
        yield layer.args[0], Facts(weight.facts.dtype, exact, max(rank - 1, 1))
    elif kernel == "x2gen::check_input":
        code, shape = layer.attrs["dtype"], layer.attrs["shape"]
        yield layer.args[0], Facts(dtypes.BY_CODE.get(code, code), len(shape))
    elif kernel == "aten::batch_norm":
        yield layer.args[0], Facts(min_rank=2)
    elif kernel == "prim::CallMethod" and isinstance(layer.args[0], Member):
        module = layer.args[0].target
        if isinstance(module, Module) and module.is_library and len(layer.args) == 2:
            if rank := {"BatchNorm2d": 4, "BatchNorm3d": 5}.get(module.class_name, 0):
                if not layer.callees[0].is_traced:
                    yield layer.args[1], Facts(rank=rank)


# Dtypes


def _same(layer: Layer) -> str | None:
    return layer.args[0].facts.dtype


def _fixed(dtype: str) -> _DtypeRule:
    return lambda layer: dtype


def _floating(rule: _DtypeRule) -> _DtypeRule:
    def floating(layer: Layer) -> str | None:
        dtype = rule(layer)
        return "float32" if dtype and dtypes.category(dtype) < 2 else dtype

    return floating


def _promoted(start: int = 0, stop: int = 2) -> _DtypeRule:
    def promoted(layer: Layer) -> str | None:
        args = [arg for arg in layer.args[start:stop] if arg.type.kind != "none"]
        tensors = [arg.facts for arg in args if arg.type.kind == "tensor"]
        scalars = [arg.type.kind for arg in args if arg.type.kind != "tensor"]
        return dtypes.result_dtype(tensors, scalars)

    return promoted


def _asked_or(rule: _DtypeRule) -> _DtypeRule:
    """The `dtype` argument, where one is given."""

    def asked(layer: Layer) -> str | None:
        given = layer.named.get("dtype")
        if given is None or given.type.kind == "none":
            return rule(layer)
        if isinstance(given, Const):
            return dtypes.BY_CODE.get(given.value)
        of = producer(given, "prim::dtype")
        return of.args[0].facts.dtype if of else None

    return asked


def _real(layer: Layer) -> str | None:
    dtype = _same(layer)
    return None if dtype in dtypes.COMPLEXES else dtype


def _summed(layer: Layer) -> str | None:
    dtype = _same(layer)
    return "int64" if dtype and dtypes.category(dtype) < 2 else dtype


def _divided(layer: Layer) -> str | None:
    mode = layer.named.get("rounding_mode")
    if mode is None or mode.type.kind == "none":
        return _floating(_promoted())(layer)
    return _promoted()(layer) if mode.type.kind == "str" else None


def _converted(layer: Layer) -> str | None:
    other = layer.named.get("other")
    return other.facts.dtype if other else _asked_or(_same)(layer)


def _joined(layer: Layer) -> str | None:
    items = _items(layer.args[0])
    return dtypes.result_dtype([Facts(f.dtype, 1) for f in items])


def _of_scalars(*names: str) -> _DtypeRule:
    def of_scalars(layer: Layer) -> str | None:
        given = [arg.type for name, arg in layer.named.items() if name in names]
        kinds = {[*type_.walk()][-1].kind for type_ in given}
        if not kinds or kinds - dtypes.SCALAR_DTYPES.keys():
            return None
        return max(map(dtypes.SCALAR_DTYPES.__getitem__, kinds), key=dtypes.category)

    return of_scalars


def _either_operand(layer: Layer) -> str | None:
    """For operators that need the same dtype on both sides."""
    return _same(layer) or layer.args[1].facts.dtype


def _boxed(layer: Layer) -> str | None:
    return {"int": "int64", "float": "float64", "bool": "bool"}.get(
        layer.args[0].type.kind
    )


def _of_floats(layer: Layer) -> str | None:
    """For operators that promote, or that widen integers, but leave one float dtype be."""
    lists = [_items(arg) for arg in layer.args if arg.type == list_of(TENSOR)]
    given = [arg.facts for arg in layer.args if arg.type == TENSOR]
    found = {facts.dtype for facts in sum(lists, given)}
    return found.pop() if len(found) == 1 and found <= set(dtypes.FLOATS) else None


def _spectrum(layer: Layer) -> str | None:
    dtype = _floating(_same)(layer)
    is_wide = dtype in (*dtypes.REAL, *dtypes.COMPLEXES)
    return dtypes.promote(dtype, "complex64") if dtype and is_wide else None


def _part(rule: _DtypeRule) -> _DtypeRule:
    """The dtype of the real part."""

    def part(layer: Layer) -> str | None:
        dtype = rule(layer)
        return dict(zip(dtypes.COMPLEXES, dtypes.REAL)).get(dtype or "", dtype)

    return part


# Ranks


def _items(tensors: Operand) -> list[Facts]:
    items = fixed_items(tensors)
    return [item.facts for item in items] if items else [tensors.facts]


def _length(sizes: Operand | None) -> int | None:
    if isinstance(sizes, Const):
        return len(sizes.value) if isinstance(sizes.value, list) else None
    items = None if sizes is None else fixed_items(sizes)
    return None if items is None else len(items)


def _shifted(by: int, facts: Facts) -> Facts:
    rank = None if facts.rank is None else max(facts.rank + by, 0)
    return Facts(None, rank, max(facts.min_rank + by, 0))


def _plus(by: int) -> _RankRule:
    return lambda layer: _shifted(by, layer.args[0].facts)


_kept = _plus(0)


def _exactly(rank: int) -> _RankRule:
    return lambda layer: Facts(rank=rank)


def _at_least(rank: int) -> _RankRule:
    return lambda layer: Facts(min_rank=rank)


def _like(name: str, by: int = 0) -> _RankRule:
    return lambda layer: _shifted(by, layer.named[name].facts)


def _broadcast(layer: Layer) -> Facts:
    if any(arg.type.kind == "union" for arg in layer.args):
        return UNKNOWN
    found = [arg.facts for arg in layer.args if arg.type.kind == "tensor"]
    least = max((facts.min_rank for facts in found), default=0)
    known = all(facts.rank is not None for facts in found)
    return Facts(None, least if known else None, least)


def _sized(layer: Layer) -> Facts:
    named = layer.named
    sizes = (named[k] for k in ("size", "shape", "repeats", "dims") if k in named)
    return Facts(rank=_length(next(sizes, None)))


def _reduced(layer: Layer) -> Facts:
    named, facts = layer.named, layer.args[0].facts
    if "other" in named:
        return _broadcast(layer)
    dim, keeps = named.get("dim"), layer.attrs.get(
        "keepdim", "keepdim" in named and None
    )
    if keeps is None:
        return UNKNOWN
    if keeps:
        return facts if dim is not None and dim.type.kind != "none" else UNKNOWN
    if dim is None or dim.type.kind == "none":
        return Facts(rank=0)
    count = 1 if dim.type.kind == "int" else _length(dim)
    return _shifted(-count, facts) if count else UNKNOWN


def _flattened(layer: Layer) -> Facts:
    start, end = layer.attrs.get("start_dim"), layer.attrs.get("end_dim")
    facts = layer.args[0].facts
    if start is None or end is None:
        return Facts(min_rank=1)
    if start >= 0 and end < 0:
        return Facts(rank=start - end)
    if not facts.rank:
        return Facts(min_rank=1)
    return _shifted(start % facts.rank - end % facts.rank, facts)


def _multiplied(layer: Layer) -> Facts:
    a, b = (arg.facts for arg in layer.args[:2])
    return _broadcast(layer) if min(a.min_rank, b.min_rank) >= 2 else UNKNOWN


def _projected(layer: Layer) -> Facts:
    return _kept(layer) if layer.named["weight"].facts.rank == 2 else UNKNOWN


def _concatenated(layer: Layer) -> Facts:
    """A tensor of shape [0] joins tensors of any rank."""
    items = _items(layer.args[0])
    ranks = {facts.rank for facts in items}
    sure = [rank for rank in ranks if rank and rank > 1]
    if sure or ranks == {1}:
        return Facts(rank=max(sure, default=1))
    return Facts(min_rank=max(1, *(facts.min_rank for facts in items)))


def _stacked(layer: Layer) -> Facts:
    return _shifted(
        1,
        max(
            _items(layer.args[0]),
            key=lambda facts: (facts.rank is not None, facts.min_rank),
        ),
    )


def _subscripted(layer: Layer) -> Facts:
    facts, pattern = layer.args[0].facts, layer.detail
    least = max(facts.min_rank, pattern.count(INDEX) + pattern.count(SLICE))
    change = pattern.count(NEW_AXIS) - pattern.count(INDEX)
    return _shifted(change, Facts(None, facts.rank, least))


def _nested(layer: Layer) -> Facts:
    data = layer.args[0]
    if data.type.kind == "tensor":
        return data.facts
    return Facts(rank=sum(part.kind == "list" for part in data.type.walk()))


def _contracted(layer: Layer) -> Facts:
    _, arrow, output = str(layer.attrs.get("equation")).partition("->")
    letters = sum(map(str.isalpha, output))
    return (
        Facts(rank=letters) if arrow and "." not in output else Facts(min_rank=letters)
    )


def _unknown(layer: Layer) -> Facts:
    return UNKNOWN


def _rule(dtype: _DtypeRule, rank: _RankRule, names: str) -> None:
    _RULES.update(dict.fromkeys(aten(names), (dtype, rank)))


_WEIGHTED = aten("""
    _convolution convolution _convolution_mode conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d conv_transpose3d linear
    """)
_WITH_INDICES = aten("""
    max min sort topk kthvalue median mode cummax cummin max_pool1d_with_indices
    max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool1d
    adaptive_max_pool2d adaptive_max_pool3d
    """)

_rule(_same, _kept, " ".join(_WEIGHTED))
_rule(_same, _projected, "linear")
_rule(
    _same,
    _kept,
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
_rule(_same, _broadcast, "masked_fill")
_rule(_part(_same), _kept, "abs real imag")
_rule(_asked_or(_same), _kept, "softmax log_softmax zeros_like ones_like full_like")
_rule(_asked_or(_same), _kept, "empty_like rand_like randn_like")
_rule(
    _floating(_same),
    _kept,
    """
    sigmoid tanh exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sin cos tan
    asin acos atan sinh cosh erf erfc
    """,
)
_rule(_promoted(), _broadcast, "add sub rsub mul pow remainder fmod floor_divide")
_rule(_promoted(), _broadcast, "maximum minimum __and__ __or__ __xor__")
_rule(_promoted(), _broadcast, "bitwise_and bitwise_or bitwise_xor clamp_min clamp_max")
_rule(_promoted(0, 3), _broadcast, "clamp clip")
_rule(_divided, _broadcast, "div")
_rule(
    _fixed("bool"), _broadcast, "eq ne lt le gt ge logical_and logical_or logical_xor"
)
_rule(_fixed("bool"), _kept, "logical_not isnan isinf isfinite")
_rule(
    lambda layer: _promoted(1, 3)(layer) if len(layer.args) > 1 else "int64",
    lambda layer: _broadcast(layer) if len(layer.args) > 1 else Facts(rank=1),
    "where",
)
_rule(_converted, _kept, "to type_as")
_rule(_asked_or(_summed), _reduced, "sum prod")
_rule(_asked_or(_summed), _kept, "cumsum cumprod")
_rule(_asked_or(_same), _reduced, "mean")
_rule(_same, _reduced, "amax amin")
_rule(_asked_or(_real), _reduced, "var std norm linalg_vector_norm")
_rule(_floating(_same), _reduced, "logsumexp")
_rule(
    lambda layer: (_promoted() if "other" in layer.named else _same)(layer),
    _reduced,
    "max min",
)
_rule(_fixed("int64"), _reduced, "argmax argmin")
_rule(_fixed("int64"), _kept, "argsort")
_rule(_fixed("int64"), _exactly(2), "nonzero")
_rule(lambda layer: "bool" if _same(layer) == "bool" else None, _reduced, "any all")
_rule(_same, _sized, "reshape expand repeat permute broadcast_to _unsafe_view")
_rule(lambda layer: None if "dtype" in layer.named else _same(layer), _sized, "view")
_rule(_same, _like("other"), "view_as reshape_as expand_as")
_rule(_same, _like("index"), "gather")
_rule(_same, _flattened, "flatten")
_rule(_same, _plus(1), "unsqueeze")
_rule(_same, _plus(-1), "select unbind")
_rule(_same, _subscripted, "x2gen::subscript")
_rule(_same, _unknown, "squeeze index unfold im2col col2im diagonal")
_rule(_same, _at_least(1), "unflatten masked_select")
_rule(_either_operand, _multiplied, "matmul mm bmm")
_rule(_either_operand, _exactly(2), "addmm")
_rule(_either_operand, _exactly(3), "baddbmm")
_rule(_either_operand, _at_least(2), "scaled_dot_product_attention")
_rule(_same, _like("indices", 1), "embedding")
_rule(_joined, _concatenated, "cat concat concatenate")
_rule(_joined, _stacked, "stack")
_rule(_asked_or(_fixed("float32")), _sized, "zeros ones empty rand randn")
_rule(_asked_or(_same), _sized, "new_zeros new_ones new_empty new_full")
_rule(_asked_or(_of_scalars("fill_value")), _sized, "full")
_rule(_asked_or(_of_scalars("start", "end", "step")), _exactly(1), "arange")
_rule(_asked_or(_of_scalars("t", "data")), _nested, "tensor as_tensor")
_rule(_asked_or(_fixed("float32")), _exactly(0), "scalar_tensor")
_rule(_boxed, _exactly(0), "prim::NumToTensor")
_rule(_of_floats, _contracted, "einsum")
_rule(_of_floats, _exactly(2), "outer")
_rule(_either_operand, _at_least(2), "_grouped_mm")
_rule(_of_floats, _at_least(2), "cdist")
_rule(_of_floats, _broadcast, "lerp addcmul addcdiv atan2 linalg_cross")
_rule(_of_floats, _unknown, "cosine_similarity pairwise_distance tensordot")
_rule(_asked_or(_of_floats), _unknown, "linalg_norm")
_rule(_same, _kept, "inverse linalg_inv linalg_cholesky fft_fftshift fft_ifftshift")
_rule(_same, _at_least(1), "repeat_interleave")
for _suffix in ("", "2", "n"):
    _rule(_spectrum, _kept, f"fft_fft{_suffix} fft_ifft{_suffix} fft_rfft{_suffix}")
    _rule(_part(_spectrum), _kept, f"fft_irfft{_suffix}")
