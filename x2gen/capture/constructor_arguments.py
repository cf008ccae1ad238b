"""The sizes that a module's constructor was given, also those that only its layers kept."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from typing import Any

import torch

from x2gen.capture.derivations import sole_assignments

_CONTAINERS = (torch.nn.Sequential, torch.nn.ModuleList)
_RECURRENT = ("input_size", "hidden_size", "num_layers")  # behind a `*args`


def given_sizes(module: Any) -> dict[str, int | None]:
    """None for one that nothing shows. These only name arguments, and so may be guesses."""
    held = {name: _whole(vars(module).get(name)) for name in _parameters(module)}
    if None in held.values():
        for attribute, made in sole_assignments(type(module)).items():
            for name, size in _passed(made, module._modules.get(attribute)):
                if name in held and held[name] is None:
                    held[name] = size
    return held


def _passed(made: ast.expr, layer: Any) -> Iterator[tuple[str, int | None]]:
    """Each name that the call hands on as it is, with what the layer holds for it."""
    if not isinstance(made, ast.Call):
        return
    if ast.unparse(made.func).rpartition(".")[2] != type(layer).__name__:
        return
    if type(layer) in _CONTAINERS:
        yield from _to_items(made.args, list(layer))
        return
    given = dict(zip(_positions(layer), made.args))
    given.update(
        (keyword.arg, keyword.value) for keyword in made.keywords if keyword.arg
    )
    names = {key: value.id for key, value in given.items() if type(value) is ast.Name}
    held = given_sizes(layer) if names else {}
    for key, name in names.items():
        yield name, held.get(key) or _whole(vars(layer).get(key))


def _to_items(made: list[Any], items: list[Any]) -> Iterator[tuple[str, int | None]]:
    match made:
        case [ast.Starred(inner)]:
            yield from _to_items([inner], items)
        case [ast.List(listed)]:
            yield from _to_items(listed, items)
        case [ast.ListComp(item, [loop]) | ast.GeneratorExp(item, [loop])] if items:
            match loop.iter:
                case ast.Call(ast.Name("range"), [ast.Name(count)]):
                    yield count, len(items)
            yield from _passed(item, items[0])
        case _ if len(made) == len(items):
            for pair in zip(made, items):
                yield from _passed(*pair)


def _whole(value: Any) -> int | None:
    return value if type(value) is int else None


def _positions(layer: Any) -> list[str]:
    if isinstance(layer, torch.nn.RNNBase):
        return [*_RECURRENT]
    return [*inspect.signature(type(layer).__init__).parameters][1:]


def _parameters(module: Any) -> Iterator[str]:
    """Those of its constructor that may be sizes."""
    _, *own = inspect.signature(type(module).__init__).parameters.values()
    for given in own:
        is_plain = given.kind in (given.POSITIONAL_OR_KEYWORD, given.KEYWORD_ONLY)
        is_whole = given.default is given.empty or type(given.default) is int
        if is_plain and is_whole and given.annotation in (given.empty, int, "int"):
            yield given.name
