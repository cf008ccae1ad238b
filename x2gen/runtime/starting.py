"""The values with which a model starts, when it is built and not loaded."""

import json
import math
from pathlib import Path

import numpy as np
import paddle
from paddle import nn

from x2gen.runtime.gradients import as_factor


def initialise(model: nn.Layer) -> None:
    """Start linear and convolutional layers as PyTorch does."""
    for layer in model.sublayers():
        if isinstance(layer, nn.Linear):
            layer.register_forward_pre_hook(allow_no_rows)
        if isinstance(layer, nn.Linear | nn.layer.conv._ConvNd):
            shape = layer.weight.shape
            bound = math.prod(shape[1:] if shape[2:] else shape[:1]) ** -0.5
            for weight in layer.parameters():
                nn.initializer.Uniform(-bound, bound)(weight)


def allow_no_rows(layer: nn.Linear, given: tuple) -> tuple:
    """Lets a linear layer train on an empty batch."""
    return (as_factor(given[0], layer.weight),) if given else given


def parameter(
    shape: list[int], mean: float = 0, std: float = 0, dtype: str = "float32"
) -> paddle.Tensor:
    """A weight that starts with this mean and spread."""
    start = nn.initializer.Normal(mean, std) if std else nn.initializer.Constant(mean)
    return nn.Layer().create_parameter(shape, start, dtype)


def freeze(*parts: nn.Layer | paddle.Tensor) -> None:
    """Keep layers or single weights from training."""
    for part in parts:
        for weight in part.parameters() if isinstance(part, nn.Layer) else [part]:
            weight.trainable = False


def stored(shape: list[int], dtype: str = "float32") -> paddle.Tensor:
    """A constant for `read_stored` to fill. Until then it is NaN, or no valid index."""
    blank = {"int32": -(2**31), "int64": -(2**31)}.get(dtype, 0)
    constant = paddle.full(shape, math.nan if "float" in dtype else blank, dtype)
    constant.is_stored = True
    return constant


def read_stored(model: nn.Layer) -> None:
    """Give the `stored` constants their values from the package's weights."""
    if nn.initializer.lazy_init.lazy_init_helper().state:  # `load()` reads them
        return
    with Path(__file__).with_name("model.safetensors").open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length))
        for key, place in model.state_dict().items():
            if hasattr(place, "is_stored") and key in header:
                file.seek(8 + length + header[key]["data_offsets"][0])
                dtype = str(place.dtype).removeprefix("paddle.")
                dtype = dtype.replace("bfloat", "uint")  # as Paddle takes it
                data = np.fromfile(file, dtype, math.prod(place.shape))
                place.set_value(data.reshape(place.shape))
