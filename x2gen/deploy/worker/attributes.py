"""The attributes of a model's layers and objects, which is where its state can be."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from functools import cache
from typing import Any

import paddle

from x2gen.harness.values import mapped, placed_leaves
from x2gen.harness.worker import packages

Place = tuple[str, str]  # the path of an owner, and the name of its attribute


def owners(model: paddle.nn.Layer) -> dict[str, Any]:
    found = dict(model.named_sublayers(include_self=True))
    waiting, seen = list(found.items()), set(map(id, found.values()))
    for path, owner in waiting:
        for name, value in attributes(owner).items():
            for place, leaf in placed_leaves(value, spelled((path, name))):
                if is_own(leaf) and id(leaf) not in seen:
                    seen.add(id(leaf))
                    waiting.append((place, leaf))
    return dict(waiting)


def is_own(value: Any) -> bool:
    """Whether it is an object of a class in model.py, other than an enum."""
    is_there = type(value).__module__ == f"{packages.NAME}.model"
    return is_there and not isinstance(value, enum.Enum)


def attributes(owner: Any) -> dict[str, Any]:
    if not isinstance(owner, paddle.nn.Layer):
        return dict(vars(owner))
    own = {k: v for k, v in vars(owner).items() if k not in _paddles_own()}
    return {**owner._parameters, **owner._buffers, **own}


@cache
def _paddles_own() -> set[str]:
    return {*vars(paddle.nn.Layer()), "forward"}


def values(found: dict[str, Any]) -> Iterator[tuple[Place, Any]]:
    for path, owner in found.items():
        yield from (((path, name), value) for name, value in attributes(owner).items())


def spelled(place: Place) -> str:
    return ".".join(filter(None, place))


def fingerprint(model: paddle.nn.Layer) -> dict[Place, Any]:
    """What a call could change, in a form that can be compared."""
    return {place: mapped(value, _frozen) for place, value in values(owners(model))}


def _frozen(value: Any) -> Any:
    if isinstance(value, paddle.base.framework.EagerParamBase):
        return value.inplace_version
    if isinstance(value, paddle.Tensor):
        return tuple(value.shape), hash(value.numpy().tobytes())
    return repr(value) if isinstance(value, int | float | str | None) else None
