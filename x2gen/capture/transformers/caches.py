"""A cache object as a list with a tuple of tensors for each layer, and back.

The objects that come back take one path through the model for any length, zero
included, so one graph serves the prompt and each later token.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

Items = Sequence[Sequence[Any]]
Place = tuple[str, Any]  # a layer's attribute, and the key if that is a dict
_KEYS, _VALUES = ("keys", None), ("values", None)


@dataclass(frozen=True)
class CacheSlot:
    """One tensor of a layer. Its shape lacks the batch, and is 0 where it grows."""

    place: Place
    shape: tuple[int, ...]
    dtype: Any

    @property
    def grows(self) -> bool:
        return 0 in self.shape


class CacheLayout:
    def __init__(self, earlier: Any, later: Any) -> None:
        """From one model's cache at two lengths."""
        self.template = later
        self.layers = list(map(_held, earlier.layers, later.layers))
        self.is_recurrent = any(not h.grows for layer in self.layers for h in layer)
        # What other layers keep may grow only now and then, which two lengths hide.
        self.is_steady = any(self.layers) and all(
            hasattr(layer, "conv_states") or all(held.grows for held in own)
            for layer, own in zip(later.layers, self.layers)
        )
        self.has_keys = any(h.place == _KEYS for layer in self.layers for h in layer)
        self.windows = {
            index: layer.sliding_window
            for index, layer in enumerate(later.layers)
            if getattr(layer, "is_sliding", False) and self.layers[index]
        }

    def empty(self, like: Any) -> list[tuple[Any, ...]]:
        """Before the first token, for the batch of `like`."""
        kinds = dict.fromkeys((h.shape, h.dtype) for own in self.layers for h in own)
        zeros = {
            (shape, dtype): torch.zeros(
                like.shape[0], *shape, dtype=dtype, device=like.device
            )
            for shape, dtype in kinds
        }
        return [tuple(zeros[h.shape, h.dtype] for h in own) for own in self.layers]

    def free_axes(self) -> list[tuple[tuple[int, ...], ...]]:
        return [
            tuple((0, h.shape.index(0) + 1) if h.grows else (0,) for h in layer)
            for layer in self.layers
        ]

    def length(self, items: Items | None) -> Any:
        """How many tokens it holds; 0 if it is all recurrent, and so does not tell."""
        for layer, item in zip(self.layers, items or ()):
            if layer and layer[0].place == _KEYS:
                return item[0].shape[-2]
        return 0

    def tie(self, items: Items, like: Any) -> None:
        """Tell export that all have the batch of `like`, and all keys one length."""
        length = self.length(items)
        for own, item in zip(self.layers, items):
            for held, tensor in zip(own, item):
                torch._check(tensor.shape[0] == like.shape[0])
                if held.place in (_KEYS, _VALUES):
                    torch._check(tensor.shape[-2] == length)

    def items(self, cache: Any) -> list[tuple[Any, ...]]:
        return [
            tuple(_tensors(layer)[held.place] for held in own)
            for layer, own in zip(cache.layers, self.layers)
        ]

    def cache(self, items: Items, keeps_last: bool = True) -> Any:
        cache = copy.copy(self.template)
        cache.layers = [
            _filled(*parts, self.length(items), keeps_last)
            for parts in zip(self.template.layers, self.layers, items)
        ]
        return cache


def _tensors(layer: Any) -> dict[Place, Any]:
    found = {
        (name, key): item
        for name, value in vars(layer).items()
        for key, item in (value if isinstance(value, dict) else {None: value}).items()
        if torch.is_tensor(item) and item.dim() > 1
    }
    return dict(sorted(found.items(), key=lambda p: p[0] not in (_KEYS, _VALUES)))


def _held(earlier: Any, later: Any) -> list[CacheSlot]:
    found = []
    for place, tensor in _tensors(later).items():
        sizes = zip(tensor.shape, _tensors(earlier)[place].shape)
        shape = [size if size == before else 0 for size, before in sizes]
        if place in (_KEYS, _VALUES):  # a short window is full at both lengths
            shape[-2] = 0
        found.append(CacheSlot(place, tuple(shape[1:]), tensor.dtype))
    return found


def _filled(
    template: Any,
    own: list[CacheSlot],
    item: Sequence[Any],
    length: Any,
    keeps_last: bool,
) -> Any:
    layer = copy.copy(template)
    for name, value in vars(template).items():
        if isinstance(value, dict):
            setattr(layer, name, copy.copy(value))
        elif torch.is_tensor(value):  # the counters among these are written to
            setattr(layer, name, torch.zeros((), dtype=value.dtype))
    for held, tensor in zip(own, item):
        name, key = held.place
        if held.place not in (_KEYS, _VALUES):  # the model may write to it
            tensor = tensor.clone()
        if key is None:
            setattr(layer, name, tensor)
        else:
            getattr(layer, name)[key] = tensor
    # A sliding window keeps all its keys too, and the model's mask hides the old ones.
    if own and own[0].place == _KEYS:
        layer.update = partial(_append, layer, keeps_last)
        layer.get_seq_length = lambda: layer.keys.shape[-2]
        layer.get_mask_sizes = lambda new: (layer.keys.shape[-2] + new, 0)
    elif own:
        layer.get_seq_length = lambda: length
    return layer


def _append(
    layer: Any, keeps_last: bool, keys: Any, values: Any, *_: Any, **__: Any
) -> tuple[Any, Any]:
    keys = torch.cat([layer.keys, keys], dim=2)
    values = torch.cat([layer.values, values], dim=2)
    layer.keys = keys if keeps_last else keys[:, :, :-1]
    layer.values = values if keeps_last else values[:, :, :-1]
    return keys, values
