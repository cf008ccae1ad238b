"""The task that reads `forward`'s arguments from the package, as it is now."""

from __future__ import annotations

import importlib
import inspect
import types
import typing
from typing import Any

from . import Job, Say

# A type's kind, its members and their names: the fields of `ir.types.Type`.
Described = tuple[str, list[Any], tuple[str, ...]]
_KINDS = {kind: kind.__name__ for kind in (bool, int, float, complex, str)}


def run(job: Job, say: Say) -> None:
    """First it imports the tools that later steps need, before any long work."""
    for tool in job["tools"]:
        importlib.import_module(tool)
    say({"has_tools": True})
    import paddle

    from ...verify.worker import packages

    packages.start("cpu")
    try:
        model = packages.import_package(job["package"]).load()
        if type(model).forward is paddle.nn.Layer.forward:
            raise TypeError(f"{type(model).__name__} has no forward")
        parameters = inspect.signature(model.forward, eval_str=True).parameters.values()
        arguments = [
            (p.name, _declared(p, paddle.Tensor), p.default is not p.empty)
            for p in parameters
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
        ]
    except Exception as error:  # the package may have been edited in any way
        say({"raised": packages.failure(error, job["package"])})
        return
    floats = [w for w in model.state_dict().values() if w.is_floating_point()]
    largest = max(floats, key=lambda weight: weight.size, default=None)
    dtype = "float32" if largest is None else str(largest.dtype).removeprefix("paddle.")
    is_training = any(layer.training for layer in model.sublayers())
    say({"arguments": arguments, "dtype": dtype, "is_training": is_training})


def _declared(parameter: inspect.Parameter, tensor: type) -> Described:
    if parameter.annotation is not parameter.empty:
        return _described(parameter.annotation, tensor)
    return _KINDS.get(type(parameter.default), "any"), [], ()


def _described(hint: Any, tensor: type) -> Described:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    fields = getattr(hint, "_fields", ())
    if fields:
        origin, members = tuple, tuple(typing.get_type_hints(hint).values())
    inner = [_described(member, tensor) for member in members if member is not ...]
    if origin in (typing.Union, types.UnionType):
        return "union", inner, ()
    if origin in (tuple, list, dict):
        return "list" if ... in members else origin.__name__, inner, fields
    known = {tensor: "tensor", Any: "any", None: "none", type(None): "none"}
    return (known | _KINDS).get(hint, "object"), [], ()
