"""Attributes that a first call sets once and for all, such as a flag that it has warned.

They are no state: the graph is that of the model after such a call. It also computes what
a first call would store, and fails if that is another value.
"""

from __future__ import annotations

import ast
import sys
from pathlib import Path
from typing import Any

import paddle

from x2gen.deploy.worker import attributes
from x2gen.deploy.worker.dygraph import Dygraph, EagerCall, State, called
from x2gen.deploy.worker.setups import setups_in
from x2gen.harness.values import leaves, mapped
from x2gen.harness.worker import packages


def settle(dygraph: Dygraph, last: EagerCall, code: Path) -> State:
    """Finds them in the model that was called last, and has `dygraph` start with them.

    They must be all that a call changes, hold no tensor, be assigned by set-ups alone, and
    come out the same from every first call.
    """
    model, start, (after, *others) = dygraph.model, dygraph.start, dygraph.afterwards
    if after == start or any(other != after for other in others):
        return {}
    held = attributes.values(attributes.owners(model))
    changed = {p: v for p, v in held if p not in start or start[p] != after.get(p)}
    if any(map(paddle.is_tensor, leaves(changed))):
        return {}
    cached = {place: value for place, value in changed.items() if place in start}
    names = {n for each in setups_in(ast.parse(code.read_bytes())) for n in each.names}
    if any(name not in names for _, name in cached):
        return {}
    called(dygraph.flat, model, last.inputs)
    if attributes.fingerprint(model) != after:
        return {}
    load = dygraph.load
    dygraph.load = lambda: fill(load(), cached)
    dygraph.start, dygraph.changes = after, False
    return cached


def fill(model: paddle.nn.Layer, cached: State) -> paddle.nn.Layer:
    owners = attributes.owners(model)
    for (path, name), value in cached.items():
        setattr(owners[path], name, mapped(value, _copy))
    return model


def _copy(value: Any) -> Any:
    """An object gets the class of its name from the code that was imported last."""
    if not attributes.is_own(value):
        return value
    code = sys.modules[f"{packages.NAME}.model"]
    copy = object.__new__(getattr(code, type(value).__name__))
    vars(copy).update(mapped(vars(value), _copy))
    return copy
