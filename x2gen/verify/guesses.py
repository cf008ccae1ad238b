"""A guess at a tensor argument, and the tensor that is drawn from it."""

from __future__ import annotations

import numpy as np
import torch

from x2gen.emitters.rules.inputs import Guess
from x2gen.harness.drawing import draw
from x2gen.harness.spec import TensorSpec
from x2gen.ir import dtypes

LENGTH_BOUNDS = (3, 3)  # for the lengths of packed sequences
USUAL_SIZES = {
    "batch": [2, 1, 3, 4],
    "length": [8, 4, 16, 3, 2, 1, 32, 5, 6, 10, 64, 77, 128],
    "signal": [512, 4096, 16000, 256, 128, 64, 100, 1000, 1024],
    "image": [224, 32, 28, 64, 128, 256, 84, 96, 112, 160, 192, 299, 320, 384, 512],
    "volume": [32, 16, 64, 8, 96],
}


def other_size(axis: str, size: int) -> int:
    """Smaller where that is safe, because it is cheaper."""
    if axis == "batch":
        return size - 1 if size > 1 else 2
    if axis == "length":
        return max(size // 4, 32) + 3 if size >= 64 else size + 3
    return size - 128 if size >= 224 else size - 32 if size >= 96 else size + 8


def drawn(
    guess: Guess, shape: list[int], positive: bool, generator: np.random.Generator
) -> torch.Tensor:
    dtype = getattr(torch, guess.dtype)
    if guess.is_mask:
        return _padding_mask(shape).to(dtype)
    is_positive = positive and dtypes.category(guess.dtype) > 1
    spec = TensorSpec((), guess.dtype, (0.1, 1.0) if is_positive else guess.bounds)
    return torch.from_numpy(draw(spec, shape, generator).data).to(dtype)


def _padding_mask(shape: list[int]) -> torch.Tensor:
    """Ones, but for the end of the last row."""
    mask = torch.ones(shape)
    if shape and mask.numel():
        mask.view(-1, shape[-1])[-1, shape[-1] - shape[-1] // 4 :] = 0
    return mask
