"""Keep the length of a recurrent layer's input free.

Export finds the sizes of its results by running the steps, which fixes their number.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_named

_KEYS = torch._C.DispatchKey.CompositeImplicitAutograd, torch._C.DispatchKey.Autograd


@contextmanager
def without_steps(operator: Any) -> Iterator[None]:
    is_padded = getattr(operator, "_overloadname", "") == "input"
    if not (is_padded and record_named(operator._schema.name).has(Tag.RECURS)):
        yield
        return
    try:
        with mock.patch.dict(operator.py_kernels, dict.fromkeys(_KEYS, _results)):
            operator._dispatch_cache.clear()
            yield
    finally:
        operator._dispatch_cache.clear()


def _results(x: Any, hx: Any, weights: list[Any], *settings: Any) -> tuple[Any, ...]:
    *_, is_bidirectional, _ = settings
    states = hx if isinstance(hx, list | tuple) else [hx]
    output = (*x.shape[:2], states[0].shape[2] * (1 + is_bidirectional))
    number = x.sum() * weights[0].sum()  # so that the results need gradients
    shapes = (output, *(state.shape for state in states))
    return tuple(number.expand(shape).clone() for shape in shapes)
