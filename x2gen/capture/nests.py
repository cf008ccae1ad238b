"""Tensors in tuples, lists, dicts and dataclasses."""

from __future__ import annotations

import copy
import dataclasses
from collections import namedtuple
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import torch
from torch.utils import _pytree as pytree


def plain(value: Any) -> Any:
    """In the containers that the package has: a dataclass becomes a named tuple."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if _is_record(value):
        names = tuple(field.name for field in dataclasses.fields(value))
        items = (plain(getattr(value, name)) for name in names)
        return _named_tuple(type(value).__name__, names)(*items)
    if isinstance(value, list | tuple):
        items = (plain(item) for item in value)
        if names := getattr(value, "_fields", getattr(value, "__match_args__", ())):
            return _named_tuple(type(value).__name__, names)(*items)
        return list(items) if isinstance(value, list) else tuple(items)
    return value


def tensors(value: Any) -> list[torch.Tensor]:
    return list(filter(torch.is_tensor, pytree.tree_leaves(plain(value))))


def map_tensors(value: Any, change: Callable[[Any], Any]) -> Any:
    """In new containers of the same classes, in the order of `tensors`."""
    if torch.is_tensor(value):
        return change(value)
    if isinstance(value, list | tuple):
        items = [map_tensors(item, change) for item in value]
        return getattr(type(value), "_make", type(value))(items)
    if isinstance(value, Mapping):
        made: Any = copy.copy(value) if hasattr(value, "__setitem__") else {}
        for key, item in value.items():
            made[key] = map_tensors(item, change)
        return made
    if _is_record(value):
        made = copy.copy(value)
        for field in dataclasses.fields(value):
            item = map_tensors(getattr(value, field.name), change)
            object.__setattr__(made, field.name, item)
        return made
    return value


def with_tensors(value: Any, others: Any) -> Any:
    remaining = iter(others)
    return map_tensors(value, lambda _: next(remaining))


def copied(value: Any) -> Any:
    def dense(tensor: Any) -> Any:
        is_strided = tensor.layout == torch.strided
        layout = torch.contiguous_format if is_strided else torch.preserve_format
        return tensor.detach().clone(memory_format=layout)

    return map_tensors(value, dense)


def _is_record(value: Any) -> bool:
    return dataclasses.is_dataclass(value) and not isinstance(value, type)


@cache
def _named_tuple(name: str, fields: tuple[str, ...]) -> Any:
    return namedtuple(name, fields, rename=True)
