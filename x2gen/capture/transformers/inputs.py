"""Example inputs, from a model's class and configuration."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch

BATCH, LENGTH = 3, 7
Item = TypeVar("Item")
Found = TypeVar("Found")


def first_that_works(items: Iterable[Item], attempt: Callable[[Item], Found]) -> Found:
    """If none does, raises what the first one did."""
    errors = []
    for item in items:
        try:
            return attempt(item)
        except Exception as error:  # the model's own code may raise anything
            errors.append(error)
    raise (errors or [ValueError("its configuration gives no example")])[0]


def parameters(model: Any) -> list[str]:
    return list(inspect.signature(model.forward).parameters)


def setting(model: Any, name: str, default: Any = None) -> Any:
    """From its configuration, or from that of one of its parts."""
    config = model.config
    parts = [getattr(config, key, None) for key in config.sub_configs]
    values = (getattr(owner, name, None) for owner in (config, *parts))
    return next((value for value in values if value is not None), default)


def tokens(model: Any, batch: int = BATCH, length: int = LENGTH) -> Any:
    """None of them is special."""
    config = model.config.get_text_config(decoder=True)
    own = {**vars(model.config), **vars(config)}
    special = [value for name, value in own.items() if name.endswith("token_id")]
    count = min(getattr(config, "vocab_size", 100), 100)
    plain = torch.tensor([t for t in range(1, count) if t not in special])
    return plain[torch.randint(len(plain), (batch, length))].to(model.device)


def pad_token(model: Any) -> int:
    return max(setting(model, "pad_token_id", 0), 0)


def padding_mask(ids: Any) -> Any:
    """Each later row has one more pad on its right."""
    batch, length = ids.shape
    mask = torch.arange(length) < length - torch.arange(batch)[:, None]
    return mask.long().to(ids.device)


def candidates(model: Any, name: str) -> list[Any]:
    """Values that the argument `name` may take, the likeliest first."""
    if name.endswith("input_ids"):
        ids = tokens(model, length=LENGTH if name == "input_ids" else LENGTH - 2)
        return [ids, torch.stack([ids, ids.flip(1)], 1)]  # or choices among texts
    shapes = [shape for shape in _shapes(model, name) if None not in shape]
    return [torch.randn(BATCH, *s).to(model.device, model.dtype) for s in shapes]


def _shapes(model: Any, name: str) -> list[tuple[Any, ...]]:
    bins = setting(model, "num_mel_bins")
    if name.startswith("pixel_values"):
        size = setting(model, "image_size", 224)
        sides = (size, size) if isinstance(size, int) else tuple(size)
        image = (setting(model, "num_channels", 3), *sides)
        return [image, (setting(model, "num_frames"), *image)]
    if name == "input_values":  # a waveform, a spectrogram, or channels of sound
        channels = setting(model, "audio_channels")
        return [(8000,), (setting(model, "max_length"), bins), (channels, 8000)]
    if name == "input_features":
        frames = 2 * setting(model, "max_source_positions", 50)
        widths = ("input_feat_per_channel", "feature_projection_input_dim")
        return [
            (bins, frames),
            (100, bins),
            *((100, setting(model, w)) for w in widths),
        ]
    return []
