"""Normalisation."""

from __future__ import annotations

from typing import Any

from x2gen.emitters.expression import Arg, F, equals, is_constant, optional, rank_of
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, emit, helper, pure, stock
from x2gen.emitters.rules import demands, dtype, inputs, rank, sizes
from x2gen.emitters.rules.effects import Effects
from x2gen.emitters.rules.results import LIKE_INPUT, Result
from x2gen.emitters.rules.sizing import Dims, Sizes, Sizing
from x2gen.emitters.rules.stock import BATCH_COUNT, Usage
from x2gen.emitters.spatial import is_real
from x2gen.ir import dtypes
from x2gen.ir.graph import Const, Layer, Member, Operand
from x2gen.ir.program import Setting, Stock
from x2gen.ir.weights import Weight
from x2gen.ir.windows import LARGEST_EPSILON


def _fits(x: Arg, eps: Arg) -> bool:
    return is_real(x) and is_constant(eps) and 0 <= eps <= LARGEST_EPSILON


def _can_learn(operand: Operand) -> bool:
    """Paddle's gradients go wrong when only some of the parameters are frozen."""
    if isinstance(operand, Member) and isinstance(operand.target, Weight):
        return operand.target.is_parameter
    return not isinstance(operand, Const)


@emit("batch_norm", ignores="momentum")
def _frozen_batch_norm(
    layer: Layer,
    x: Arg,
    weight: Arg,
    bias: Arg,
    running_mean: Arg,
    running_var: Arg,
    training: Arg,
    eps: Arg,
) -> Any:
    if any(_can_learn(layer.named[name]) for name in ("weight", "bias")):
        return NotImplemented
    if not (equals(training, False) and _fits(x, eps) and rank_of(x) in (2, 3, 4, 5)):
        return NotImplemented
    epsilon = optional(eps, 1e-5)
    return F.batch_norm(x, running_mean, running_var, weight, bias, epsilon=epsilon)


def _updating(flag: str) -> Effects:
    """The schema does not say that it writes the running statistics."""

    def statistics(layer: Layer) -> list[Operand]:
        given = (layer.named[name] for name in ("running_mean", "running_var"))
        is_on = layer.attrs.get(flag, True)
        return [arg for arg in given if is_on and not isinstance(arg, Const)]

    return Effects(also_writes=statistics)


def _statistic_dtype(layer: Layer) -> str | None:
    """For half precision, it depends on the dtype of the weights."""
    known = dtype.same(layer)
    return known if known in dtypes.REAL else None


def _with_statistics(of_rank: rank.Rule, *others: Result) -> Result:
    statistic = Result(_statistic_dtype, of_rank)
    return LIKE_INPUT.then(statistic, statistic, *others)


_PER_CHANNEL = _with_statistics(
    rank.exactly(1), Result(dtype.fixed("uint8"), rank.exactly(1))
)

helper(
    "batch_norm",
    effects=_updating("training"),
    result=LIKE_INPUT,
    demands=demands.at_least(2),
    mode="training",
)
helper(
    "native_batch_norm",
    effects=_updating("training"),
    result=_PER_CHANNEL,
    plainly="batch_norm",
)
helper(
    "instance_norm",
    effects=_updating("use_input_stats"),
    result=LIKE_INPUT,
    mode="use_input_stats",
)
pure.helper("group_norm", result=LIKE_INPUT, module="GroupNorm")
pure.helper("layer_norm", result=LIKE_INPUT, tags=Tag.DENSE_RESULT, module="LayerNorm")
pure.helper("rms_norm _weight_norm", result=LIKE_INPUT)
pure.helper(
    "native_layer_norm", result=_with_statistics(rank.kept), plainly="layer_norm"
)
pure.helper(
    "native_group_norm",
    ignores="N C HxW",
    result=_with_statistics(rank.exactly(2)),
    plainly="group_norm",
)
pure.helper("_batch_norm_with_update", result=_PER_CHANNEL)
pure.declare(
    "_native_batch_norm_legit _native_batch_norm_legit_no_training",
    result=_PER_CHANNEL,
    plainly="batch_norm",
)


def _common(usage: Usage) -> list[Setting]:
    epsilon = Setting("epsilon", usage.attrs["eps"], 1e-5)
    return [epsilon, usage.presence("weight"), usage.presence("bias")]


def _layer_fits(usage: Usage) -> bool:
    return usage.takes_floats and 0 <= usage.attrs["eps"] <= LARGEST_EPSILON


@stock("BatchNorm1d BatchNorm2d BatchNorm3d SyncBatchNorm", "batch_norm")
def _batch_norm_layer(usage: Usage) -> Stock | None:
    mean, module = usage.weight("running_mean"), usage.module
    if not (mean and usage.weight("running_var") and _layer_fits(usage)):
        return None
    # Paddle holds the statistics as parameters, which cannot stand in for a buffer.
    if not usage.shared.isdisjoint(("running_mean", "running_var")):
        return None
    renamed = {"running_mean": ["_mean"], "running_var": ["_variance"]}
    features = Setting("num_features", mean.shape[0], follows=("running_mean", 0))
    momentum = (usage.training or usage.layer).attrs.get("momentum")
    # In eval mode, `momentum=None` reaches the operator as 0.
    if momentum is None or (momentum == 0 and not usage.training):
        if module.is_library and BATCH_COUNT in module.weights:
            return Stock(
                "ops.CumulativeBatchNorm", [features, *_common(usage)], renamed
            )
        return None
    axes = {"BatchNorm1d": 1, "BatchNorm3d": 3}.get(module.class_name, 2)
    kept = Setting("momentum", round(1 - momentum, 12), 0.9)
    settings = [features, kept, *_common(usage)]
    return Stock(f"ops.BatchNorm{axes}D", settings, renamed | {BATCH_COUNT: []})


@stock("LayerNorm", "layer_norm")
def _layer_norm_layer(usage: Usage) -> Stock | None:
    shape = usage.attrs["normalized_shape"]
    if len(shape) != 1 or not _layer_fits(usage):
        return None
    width = Setting("normalized_shape", shape[0], follows=("weight", 0))
    return Stock("ops.LayerNorm", [width, *_common(usage)])


@stock("GroupNorm", "group_norm")
def _group_norm_layer(usage: Usage) -> Stock | None:
    """Only a weight tells the number of channels."""
    weight = usage.weight("weight")
    if not weight:
        return None
    groups = Setting("num_groups", usage.attrs["num_groups"])
    channels = Setting("num_channels", weight.shape[0], follows=("weight", 0))
    return Stock("ops.GroupNorm", [groups, channels, *_common(usage)])


@stock("InstanceNorm1d InstanceNorm2d InstanceNorm3d", "instance_norm")
def _instance_norm_layer(usage: Usage) -> Stock | None:
    """Without running statistics, the momentum does nothing."""
    weight = usage.weight("weight")
    if not (weight and usage.module.weights.keys() == {"weight", "bias"}):
        return None
    settings = [
        Setting("num_features", weight.shape[0], follows=("weight", 0)),
        *_common(usage),
    ]
    return Stock("ops.InstanceNorm", settings, {"weight": ["scale"]})


def _channels(asked: inputs.Asked, sizes: list[int]) -> list[inputs.Sizes]:
    side = inputs.SIDES[2]
    return [(inputs.BATCH, sizes[0]), (inputs.BATCH, sizes[0], side, side)]


declare("layer_norm", takes=inputs.weighted(inputs.tokens, keeps_sizes=True))
declare(
    "batch_norm group_norm instance_norm",
    takes=inputs.weighted(_channels, keeps_sizes=True),
)


def _normalised_sizes(call: Sizing) -> Sizes:
    shape = Dims(tuple(call.sizes("normalized_shape")))
    weights = [
        call.weight(k, "num_features") for k in ("weight", "bias") if call.has(k)
    ]
    return call.broadcast(call.dims(0, len(shape.sizes)), shape, *weights)


def _grouped_sizes(call: Sizing) -> Sizes:
    """Nothing says whether the groups or their size would grow."""
    if call.setting("num_groups") > 1:
        call.pin(channels := call.whole()[1])
        call.count(call.setting("num_groups"), call.take("num_groups"), of=channels)
    return sizes.per_channel(call)


declare("batch_norm instance_norm", sizes=sizes.per_channel)
declare("group_norm", sizes=_grouped_sizes)
declare("layer_norm rms_norm", sizes=_normalised_sizes)
declare(
    "group_norm",
    demands=demands.each(demands.at_least(2), demands.floats, demands.normalised),
)
declare("layer_norm", demands=demands.each(demands.floats, demands.normalised))
