"""Note the whole numbers that a live module was built with, to name its sizes."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from x2gen.ir.program import Program

_CONFIGURATIONS = ("config", "cfg", "args", "hparams")


def note_sizes(module: Any, program: Program) -> None:
    live = dict(module.named_modules(remove_duplicate=False))
    for part in program.root.walk():
        if (source := live.get(".".join(part.path))) is None or part.is_library:
            continue
        held = _whole_numbers(vars(source))
        part.attributes = held | part.attributes
        part.arguments = {name: held.get(name) for name in _parameters(source)}
        for name in _CONFIGURATIONS:
            part.configuration |= _fields(vars(source).get(name))


def _whole_numbers(named: Mapping[Any, Any]) -> dict[str, int]:
    return {k: v for k, v in named.items() if type(k) is str and type(v) is int}


def _fields(configuration: Any) -> dict[str, int]:
    if isinstance(configuration, Mapping):
        return _whole_numbers(configuration)
    fields = getattr(configuration, "__dict__", {})
    # transformers keeps the labels, and counts them when it is asked.
    labels = {"num_labels": len(fields.get("id2label") or ())}
    return _whole_numbers(labels | fields if labels["num_labels"] else fields)


def _parameters(module: Any) -> Iterator[str]:
    """Those of its constructor that may be sizes."""
    for name, given in inspect.signature(type(module).__init__).parameters.items():
        is_plain = given.kind in (given.POSITIONAL_OR_KEYWORD, given.KEYWORD_ONLY)
        is_whole = given.default is given.empty or type(given.default) is int
        if is_plain and is_whole and given.annotation in (given.empty, int, "int"):
            yield name
