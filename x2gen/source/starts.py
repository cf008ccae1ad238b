"""The values with which a class's own parameters and buffers start."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from x2gen.emitters.rules.stock import fresh_statistic
from x2gen.ir import dtypes
from x2gen.ir.program import Module, Setting
from x2gen.ir.weights import Weight
from x2gen.source.builds import LIST, Build, method

STORED = "ops.stored"
_MAX_WRITTEN_OUT = 8
_MOST_LISTED = 16
_SAMPLE = 1 << 14
_PLAIN_DTYPES = (*dtypes.WIDE, "bool")  # in which Paddle makes ranges and triangles
# What an axis is called where no operator says, by the tensor's rank.
_AXES = {
    1: "width",
    2: "rows columns",
    3: "count length width",
    4: "count channels height width",
    5: "count channels depth height width",
}


def starts(modules: Sequence[Module], key: str) -> list[Build]:
    """How each instance of a class makes its weight `key`.

    They differ only in sizes, so that values never become arguments.
    """
    weights = [module.weights[key] for module in modules]
    if weights[0].is_parameter:
        spread = _spread(modules, key)
        shapes = (
            _shape(weight, _kernel_axes(modules[0], weight)) for weight in weights
        )
        return [
            Build("ops.parameter", (shape, *spread, _dtype(weight)))
            for shape, weight in zip(shapes, weights)
        ]
    found = [_constant(module, key) for module in modules]
    if len({repr(_without_sizes(build)) for build in found}) == 1:
        return found
    return list(map(_stored, weights))


def _kernel_axes(module: Module, weight: Weight) -> list[str]:
    """A convolution under `weight_norm` does not get its parameters themselves."""
    kind, rank = module.class_name, len(weight.shape)
    if not (module.is_library and kind.startswith("Conv") and rank > 2):
        return []
    channels = ["out_channels", "in_channels"][:: -1 if "Transpose" in kind else 1]
    return channels + ["kernel_size"] * (rank - 2)


def _shape(weight: Weight, axes: Sequence[str] = ()) -> Setting:
    count = len(weight.shape)
    names = weight.axes or axes or _AXES.get(count, "size " * count).split()
    return Setting("shape", Build(LIST, tuple(map(Setting, names, weight.sizes))))


def _dtype(weight: Weight, default: str = "float32") -> Setting:
    return Setting("dtype", weight.dtype, default)


def _without_sizes(build: Build) -> list[Any]:
    rest = [s.value for s in build.settings if s.name not in ("shape", "length")]
    return [build.callee, *(_without_sizes(v) if type(v) is Build else v for v in rest)]


def _spread(modules: Sequence[Module], key: str) -> list[Setting]:
    """The mean and the deviation over all instances, to two digits."""
    first, mean, std = modules[0], 0.0, 0.0
    if first.is_library and "Norm" in first.class_name:
        mean = float(key == "weight")
    elif all(module.weights[key].dtype in dtypes.FLOATS for module in modules):
        sample = np.concatenate([_sample(module.weights[key]) for module in modules])
        if sample.size:
            std = float(f"{sample.std():.2g}") if np.ptp(sample) else 0.0
            mean = float(f"{sample.mean():.{2 if std else 6}g}")
            is_chance = abs(mean) < std * max(0.1, min(2 / math.sqrt(sample.size), 0.9))
            mean = 0.0 if is_chance else mean
    return [Setting("mean", mean + 0.0, 0.0), Setting("std", std, 0.0)]


def _sample(weight: Weight) -> np.ndarray:
    picked = weight.data.flat[:: weight.data.size // _SAMPLE | 1]
    values = Weight(picked, weight.dtype).values.astype("float64")
    return values[np.abs(values) < 1e150]  # finite, and so is its square


def _stored(weight: Weight) -> Build:
    return Build(
        STORED if weight.data.size else "paddle.zeros", (_shape(weight), _dtype(weight))
    )


def _constant(module: Module, key: str) -> Build:
    weight = module.weights[key]
    if (value := fresh_statistic(module, key)) is not None:
        return _filled(weight, value)
    if not weight.data.size or weight.dtype in dtypes.COMPLEXES:
        return _stored(weight)
    ways = [_uniform, _range, _triangle]
    if len(module.weights) <= _MOST_LISTED:  # a frozen file has all its weights here
        ways.append(_written_out)
    return next(filter(None, (way(weight) for way in ways)), _stored(weight))


def _number(value: Any) -> Any:
    """With the fewest digits that give the same value in its dtype."""
    return float(str(value)) if value.dtype == "float32" else value.item()


def _filled(weight: Weight, value: Any) -> Build:
    if value in (0, 1) and math.copysign(1, value) > 0:
        callee = "paddle.ones" if value else "paddle.zeros"
        return Build(callee, (_shape(weight), _dtype(weight)))
    fill = Setting("fill_value", value)
    return Build("paddle.full", (_shape(weight), fill, _dtype(weight)))


def _uniform(weight: Weight) -> Build | None:
    data = weight.data
    first = data.flat[0]
    if first != data.flat[-1] or not (data == first).all():
        return None
    value = _number(Weight(np.asarray(first), weight.dtype).values[()])
    is_exact = isinstance(value, float) or abs(value) < 2**31
    return _filled(weight, value) if is_exact else None


def _range(weight: Weight) -> Build | None:
    """Consecutive whole numbers."""
    data, count = weight.data, weight.data.size
    if weight.dtype not in dtypes.WIDE or not abs(start := float(data.flat[0])) < 2**20:
        return None
    start = int(start)
    if data.flat[-1] != start + count - 1 or count > 2**20:
        return None
    if not np.array_equal(data.ravel(), np.arange(start, start + count)):
        return None
    bounds = [Setting("start", start)] if start else []
    end = Setting("length", start + count)
    made = Build("paddle.arange", (*bounds, end, _dtype(weight, "int64")))
    return made if data.ndim == 1 else method(made, "reshape", _shape(weight))


def _triangle(weight: Weight) -> Build | None:
    """One value on one side of a diagonal, and zeros on the other."""
    data = weight.data
    if data.ndim < 2 or min(data.shape[-2:]) < 2 or weight.dtype not in _PLAIN_DTYPES:
        return None
    matrix = data[(0,) * (data.ndim - 2)]
    for name, corner, sign in (("tril", matrix[-1, 0], -1), ("triu", matrix[0, -1], 1)):
        if corner and not (matrix[0, -1] if sign < 0 else matrix[-1, 0]):
            for offset in (0, sign):
                wanted = getattr(np, name)(
                    np.broadcast_to(corner, matrix.shape), offset
                )
                if (data == wanted).all():
                    whole = Setting("x", _filled(weight, _number(corner)))
                    return Build(
                        f"paddle.{name}", (whole, Setting("diagonal", offset, 0))
                    )
    return None


def _written_out(weight: Weight) -> Build | None:
    if weight.data.size > _MAX_WRITTEN_OUT or weight.dtype not in _PLAIN_DTYPES:
        return None

    def nested(data: Any) -> Any:
        return [nested(row) for row in data] if data.ndim else _number(data[()])

    inferred = weight.dtype if weight.dtype in ("int64", "bool") else "float32"
    values = Setting("values", nested(weight.data))
    return Build("paddle.to_tensor", (values, _dtype(weight, inferred)))
