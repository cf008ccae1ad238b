"""Read a method's arguments from the package, as it is now."""

from __future__ import annotations

import inspect
import types
import typing
from typing import Any

import paddle

from x2gen.deploy.inputs import InputRequest, Inputs, match_inputs
from x2gen.deploy.messages import Loading
from x2gen.errors import ConversionError, UsageError
from x2gen.harness.worker import packages
from x2gen.ir.types import Type

_KINDS = {kind: kind.__name__ for kind in (bool, int, float, complex, str)}
_OTHER_KINDS = {paddle.Tensor: "tensor", Any: "any", None: "none", type(None): "none"}


def loaded(package: types.ModuleType, loading: Loading) -> paddle.nn.Layer:
    """With errors that speak of the command's flags."""
    root = inspect.signature(package.load, eval_str=True).return_annotation
    takes_sizes = "sizes" in inspect.signature(package.load).parameters
    own = inspect.signature(root).parameters.values() if takes_sizes else ()
    sizes = {p.name: p.default for p in own if p.default is not p.empty}
    listed = ", ".join(f"{name}={value!r}" for name, value in sizes.items())
    if unknown := loading.keys() - {"weights", *sizes}:
        raise UsageError(
            f"the model has no size {min(unknown)}. --size takes: {listed or 'none'}"
        )
    try:
        return package.load(**loading)
    except ValueError as error:
        misfit, way_out, _ = str(error).partition(". Pass the sizes")
        if not way_out:
            raise
        flag = f". Give the sizes that it was saved with as --size NAME=N. It takes: {listed}"
        raise ConversionError(misfit + flag * bool(sizes)) from None


def inputs_of(model: paddle.nn.Layer, signature: InputRequest, dtype: str) -> Inputs:
    methods = [
        name
        for name, found in inspect.getmembers(type(model), inspect.isfunction)
        if found.__module__.startswith(packages.NAME) and not name.startswith("__")
    ]
    name = signature.method
    if getattr(type(model), name, None) is getattr(paddle.nn.Layer, name, None):
        listed = ", ".join(methods) or "none"
        raise UsageError(f"the model has no method {name}. --method takes: {listed}")
    method = getattr(model, name)
    parameters = inspect.signature(method, eval_str=True).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    optional = {p.name for p in named if p.default is not p.empty}
    declared = {p.name: _declared(p) for p in named}
    return match_inputs(signature, declared, optional, dtype)


def _declared(parameter: inspect.Parameter) -> Type:
    if parameter.annotation is not parameter.empty:
        return _type_of(parameter.annotation)
    return Type(_KINDS.get(type(parameter.default), "any"))


def _type_of(hint: Any) -> Type:
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    fields = getattr(hint, "_fields", ())
    if fields:
        origin, members = tuple, tuple(typing.get_type_hints(hint).values())
    inner = tuple(_type_of(member) for member in members if member is not ...)
    if origin in (typing.Union, types.UnionType):
        return Type("union", inner)
    if origin in (tuple, list, dict):
        return Type("list" if ... in members else origin.__name__, inner, "", fields)
    return Type((_OTHER_KINDS | _KINDS).get(hint, "object"))
