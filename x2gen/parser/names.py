"""Recover source names from the ones that saving a file made unique."""

from __future__ import annotations

import re

from x2gen.analysis.traces import traced_functions
from x2gen.ir.graph import Function, Layer, Value, producer

_ADDITION = re.compile(r"(\w+)\.(append|insert|extend)\(")
_MADE_UP = re.compile(r"_?\d*|_[a-z]\d*|argument_\d+")


def debug_name(text: str) -> str:
    name = text.partition(".")[0]
    return "" if _MADE_UP.fullmatch(name) else name


def name_filled_list(step: Layer) -> None:
    """Saving drops the name of an empty list, but the line that adds to it has it."""
    filled = producer(step.args[0], "prim::ListConstruct")
    if filled and not filled.output.name and not filled.args:
        found = _ADDITION.match(step.source.text)
        filled.output.name = found[1] if found else ""


def strip_traced_counters(functions: list[Function]) -> None:
    """A trace's run through the whole model, so without an `x0` an `x1` is the source's."""
    names = {param.name for function in functions for param in function.params}
    traced = traced_functions(functions)
    values = [value for function in traced for value in _values(function)]
    values += (
        p for function in traced if not function.is_entry for p in function.params
    )
    names.update(value.name for value in values)
    for value in (value for value in values if value.name[-1:].isdigit()):
        stems = reversed(_stems(value.name))
        value.name = next((stem for stem in stems if f"{stem}0" in names), value.name)


def _values(function: Function) -> list[Value]:
    values = [v for layer in function.body.walk() for v in layer.outputs]
    for block in function.body.blocks():
        values += block.params if block is not function.body else []
    return values


def strip_counters(function: Function) -> None:
    """Saving a script renames a second `x` to `x0` and a third to `x1`."""
    values = [] if function.is_traced else _values(function)
    names = {value.name for value in values}
    numbered = [value for value in values if value.name[-1:].isdigit()]
    written = _written_names(function) if numbered else set()
    for value in numbered:
        if stems := [stem for stem in _stems(value.name) if stem in written]:
            # The function may have an `x1` too, and the value's own line tells which.
            line = value.producer.source.text if value.producer and stems[1:] else ""
            target = line.partition("=")[0].strip()
            value.name = target if target in stems else stems[0]
        else:
            value.name = _without_counter(value.name, names)


def _written_names(function: Function) -> set[str]:
    """The words of the original source, where the file kept it."""
    sources = {layer.source.excerpt for layer in function.body.walk()}
    return set(re.findall(r"(?<![\w.])\w+", "\n".join(sources)))


def _stems(name: str) -> list[str]:
    """`x12`, `x1` and `x`."""
    shortest = len(name.rstrip("0123456789"))
    return [name[:end] for end in range(len(name), shortest - 1, -1)]


def _without_counter(name: str, names: set[str]) -> str:
    stem = name.rstrip("0123456789")
    for cut in range(len(stem), len(name)):
        base, counter = name[:cut], name[cut:]
        if counter == "0":
            return base
        earlier = (f"{base}{int(counter) - step}" for step in (1, 2, 3))
        if counter[0] != "0" and f"{base}0" in names and names.intersection(earlier):
            return base
    return name
