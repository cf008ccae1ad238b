"""Note the numbers that a live module was built with: its sizes, and what was typed."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any

from x2gen.capture.constructor_arguments import given_sizes
from x2gen.capture.derivations import derivations
from x2gen.ir.graph import TRAINING
from x2gen.ir.program import Program

_CONFIGURATIONS = ("config", "cfg", "args", "hparams")
_SHARED = 256  # Python has one object for each integer up to this


def note_sizes(module: Any, program: Program) -> None:
    live = dict(module.named_modules(remove_duplicate=False))
    kinds = {kind for source in live.values() for kind in type(source).__mro__}
    literals = set(map(id, _literals(kinds)))
    literals.update(id(n) for source in live.values() for n in _configured(source))
    settings: dict[tuple[str, ...], dict[str, float]] = {}
    for part in program.root.walk():
        source = live.get(".".join(part.path))
        own = _settings(source) if source is not None else {}
        settings[part.path] = own or settings.get(part.path[:-1], {})
        if source is None or part.is_library:
            continue
        held = _whole_numbers(vars(source))
        part.attributes = held | part.attributes
        part.source_settings = {
            name: value
            for name, value in zip(vars(source), map(_side, vars(source).values()))
            if type(value) in (bool, int, float) and name != TRAINING and name[0] != "_"
        } | part.source_settings
        part.arguments = given_sizes(source)
        for name in _CONFIGURATIONS:
            part.configuration |= _whole_numbers(_fields(vars(source).get(name)))
        # Arithmetic makes a new number, so the very object of a literal is that literal.
        part.typed = settings[()] | settings[part.path]
        for name, value in part.source_settings.items():
            if id(value) in literals and (type(value) is float or value > _SHARED):
                part.typed[name] = value
        derived = derivations(source, _CONFIGURATIONS, settings[part.path])
        for attribute, sources in derived.items():
            number = vars(source)[attribute]
            for name, value in part.source_settings.items():
                if name == attribute or (value is number and type(value) is float):
                    part.typed[name], part.derived[name] = number, sources


def _side(setting: Any) -> Any:
    """7, for a window of `(7, 7)`."""
    is_pair = type(setting) in (tuple, list) and [*map(type, setting)] == [int, int]
    return setting[0] if is_pair and setting[0] == setting[1] else setting


def _literals(kinds: set[type]) -> Iterator[Any]:
    """Those in these classes, and in the functions of the packages that define them."""
    packages = {kind.__module__.partition(".")[0] for kind in kinds} - {"torch"}
    files = (m for k, m in [*sys.modules.items()] if k.partition(".")[0] in packages)
    for holder in (*kinds, *files):
        for member in getattr(holder, "__dict__", {}).values():
            function = member.__func__ if type(member) is staticmethod else member
            if type(function) is FunctionType:
                yield from function.__code__.co_consts
                yield from function.__defaults__ or ()
                yield from (function.__kwdefaults__ or {}).values()


def _configured(module: Any) -> Iterator[Any]:
    """All values of its configuration, also those in a dict such as `rope_parameters`."""
    for name in _CONFIGURATIONS:
        for value in _fields(vars(module).get(name)).values():
            yield from value.values() if type(value) is dict else [value]


def _settings(module: Any) -> dict[str, float]:
    held = (_fields(vars(module).get(name)) for name in _CONFIGURATIONS)
    return {k: v for named in held for k, v in named.items() if type(v) in (int, float)}


def _whole_numbers(named: Mapping[Any, Any]) -> dict[str, int]:
    return {k: v for k, v in named.items() if type(k) is str and type(v) is int}


def _fields(configuration: Any) -> Mapping[Any, Any]:
    if isinstance(configuration, Mapping):
        return configuration
    fields = getattr(configuration, "__dict__", {})
    # transformers keeps the labels, and counts them when it is asked.
    labels = {"num_labels": len(fields.get("id2label") or ())}
    return labels | fields if labels["num_labels"] else fields
