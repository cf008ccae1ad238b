"""Normalisation layers."""

from __future__ import annotations

from x2gen.ir.program import Setting, Stock
from x2gen.ir.windows import LARGEST_EPSILON
from x2gen.optimizer.modules.layers import BATCH_COUNT, Usage, recognise


def _common(usage: Usage) -> list[Setting]:
    epsilon = Setting("epsilon", usage.attrs["eps"], 1e-5)
    return [epsilon, usage.presence("weight"), usage.presence("bias")]


def _fits(usage: Usage) -> bool:
    return usage.takes_floats and 0 <= usage.attrs["eps"] <= LARGEST_EPSILON


@recognise("BatchNorm1d BatchNorm2d BatchNorm3d SyncBatchNorm", "batch_norm")
def _batch_norm(usage: Usage) -> Stock | None:
    mean, module = usage.weight("running_mean"), usage.module
    if not (mean and usage.weight("running_var") and _fits(usage)):
        return None
    # Paddle holds the statistics as parameters, which cannot stand in for a buffer.
    if not usage.shared.isdisjoint(("running_mean", "running_var")):
        return None
    renamed = {"running_mean": ["_mean"], "running_var": ["_variance"]}
    features = Setting("num_features", mean.shape[0])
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


@recognise("LayerNorm", "layer_norm")
def _layer_norm(usage: Usage) -> Stock | None:
    shape = usage.attrs["normalized_shape"]
    if len(shape) != 1 or not _fits(usage):
        return None
    return Stock(
        "ops.LayerNorm", [Setting("normalized_shape", shape[0]), *_common(usage)]
    )


@recognise("GroupNorm", "group_norm")
def _group_norm(usage: Usage) -> Stock | None:
    """Only a weight tells the number of channels."""
    weight = usage.weight("weight")
    if not weight:
        return None
    groups = Setting("num_groups", usage.attrs["num_groups"])
    channels = Setting("num_channels", weight.shape[0])
    return Stock("ops.GroupNorm", [groups, channels, *_common(usage)])


@recognise("InstanceNorm1d InstanceNorm2d InstanceNorm3d", "instance_norm")
def _instance_norm(usage: Usage) -> Stock | None:
    """Without running statistics, the momentum does nothing."""
    weight = usage.weight("weight")
    if not (weight and usage.module.weights.keys() == {"weight", "bias"}):
        return None
    settings = [Setting("num_features", weight.shape[0]), *_common(usage)]
    return Stock("ops.InstanceNorm", settings, {"weight": ["scale"]})
