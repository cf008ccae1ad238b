"""A method's inputs as `--input` specs, and an example that is drawn from specs."""

from __future__ import annotations

import ast
import inspect
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from x2gen.capture import nests
from x2gen.capture.examples import Example, Live
from x2gen.capture.signatures import Parameters
from x2gen.capture.traces import traced_inputs
from x2gen.errors import UsageError
from x2gen.harness.drawing import draw
from x2gen.harness.spec import TensorSpec, numbered, parse_tensor, split_name
from x2gen.ir import dtypes
from x2gen.ir.graph import Function
from x2gen.ir.program import Program

_BATCH, _LENGTH, _SIDE = 2, 8, 224  # in place of `?`
_PLAIN = re.compile(r"(Optional\[)?(int|float|bool|str)\]?( \| None)?")


def note_inputs(program: Program, source: Path | Live) -> None:
    """Fill in `program.inputs` and `program.examples`."""
    for name, method in program.root.methods.items():
        if not method.is_entry:
            continue
        checked = _checked(method)
        if isinstance(source, Path):
            names = (param.name for param in method.params[1:])
            traced = dict(zip(names, traced_inputs(source, name)))
            known = checked or dict(parts_of(traced))
        elif example := source.methods.get(name):
            parameters = Parameters(example.signature(source.module, name), example)
            given = parameters.calls[0].items()
            call = {k: v for k, v in given if not parameters.is_default(k, v)}
            own = {slot: _described(x) for slot, x in parts_of(nests.plain(call))}
            program.examples[name] = _texts(own)
            known = {k: checked.get(k) or _any_batch(x) for k, x in own.items()}
            for slot, spec in own.items():
                if isinstance(spec, TensorSpec):
                    known[slot] = replace(known[slot], bounds=spec.bounds)
        else:
            continue
        if known:
            program.inputs[name] = _texts(known)


def parts_of(value: Any, slot: str = "") -> Iterator[tuple[str, Any]]:
    """Each leaf, with the name that a spec gives it."""
    if isinstance(value, dict | list | tuple):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from parts_of(item, f"{slot}.{key}" if slot else str(key))
    else:
        yield slot, value


def _checked(method: Function) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for layer in method.body.walk():
        if layer.kernel == "x2gen::check_input":
            text, shape, dtype = (arg.value for arg in layer.args[1:])  # type: ignore[union-attr]
            slot = re.sub(r"\['?(.*?)'?\]", r".\1", text)
            found.setdefault(slot, TensorSpec(tuple(shape), dtypes.BY_CODE[dtype]))
    return found


def _described(x: Any) -> Any:
    if not isinstance(x, torch.Tensor):
        return x
    dtype = dtypes.name_of(x.dtype)
    bounds = None
    if dtype in dtypes.INTEGERS and x.numel():
        low, high = int(x.min()), int(x.max())
        bounds = low, high + (high - low > 1)
    return TensorSpec(tuple(x.shape), dtype, bounds)


def _any_batch(x: Any) -> Any:
    has_batch = isinstance(x, TensorSpec) and x.shape[1:]
    return replace(x, shape=(None, *x.shape[1:])) if has_batch else x


def _texts(specs: dict[str, Any]) -> list[str]:
    return [
        f"{slot}={x if isinstance(x, TensorSpec) else repr(x)}"
        for slot, x in specs.items()
    ]


def drawn_example(
    module: Any, method: str, specs: Sequence[str], values: Any = None
) -> Example:
    """`values` are arguments by name or in order. A spec wins over them."""
    parameters = Example().signature(module, method).parameters
    names = _positional_names(parameters, len(specs) + len(nests.tensors(values)))
    floats = (p.dtype for p in module.parameters() if p.is_floating_point())
    dtype = dtypes.name_of(next(floats, torch.float32))
    generator = np.random.default_rng(0)
    given = _by_name(values, names, parameters)
    parts = list(map(split_name, specs))
    taken = {slot.split(".")[0] for slot in (*given, *(n for n, _ in parts if n))}
    unnamed = (name for name in names if name not in taken)
    repeated: dict[str, list[Any]] = {}
    sizes: dict[str, int] = {}
    for name, text in parts:
        if not (slot := name or next(unnamed, None)):
            raise UsageError(f"too many inputs: {_expected(method, parameters)}")
        value = _parsed(text, parameters.get(slot))
        if isinstance(value, TensorSpec):
            value = numbered(value, sizes)
            value = _drawn(replace(value, dtype=value.dtype or dtype), generator)
        repeated.setdefault(slot, []).append(value)
    given |= {slot: x if x[1:] else x[0] for slot, x in repeated.items()}
    keywords = _nested(given)
    count = next(
        (n for n, name in enumerate(names) if name not in keywords), len(names)
    )
    args = tuple(keywords.pop(name) for name in names[:count])
    try:
        Example().signature(module, method).bind(*args, **keywords)
    except TypeError as error:
        raise UsageError(f"{error}: {_expected(method, parameters)}") from None
    return Example(args, keywords)


def _positional_names(parameters: Mapping[str, Any], most: int) -> list[str]:
    names = []
    for name, parameter in parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            names += [f"{name}_{n}" for n in range(most)]
        elif parameter.kind < parameter.VAR_POSITIONAL:
            names.append(name)
    return names


def _expected(method: str, parameters: Mapping[str, Any]) -> str:
    return f"the model has {method}({', '.join(parameters)})"


def _by_name(
    values: Any, names: list[str], parameters: Mapping[str, Any]
) -> dict[str, Any]:
    """A container holds the arguments, unless only the first one can hold it."""
    if isinstance(values, dict):
        has_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        if has_any or {str(key).split(".")[0] for key in values} <= parameters.keys():
            return dict(values)
    is_spread = isinstance(values, tuple | list) and len(values) <= len(names)
    return {} if values is None else dict(zip(names, values if is_spread else [values]))


def _parsed(text: str, parameter: Any) -> Any:
    """`5` is a shape, unless the annotation or the default says that it is a number."""
    annotation = inspect.formatannotation(getattr(parameter, "annotation", None))
    default = getattr(parameter, "default", None)
    is_plain = isinstance(default, int | float | str) or bool(
        _PLAIN.fullmatch(annotation.strip("'"))
    )
    literal: Any = {"true": True, "false": False}.get(text, text)
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        literal = ast.literal_eval(text)
    is_no_shape = isinstance(literal, bool | float | None) or text[:1] in "'\""
    if is_plain or is_no_shape or text.isidentifier():
        return literal
    return parse_tensor(text)


def _drawn(spec: TensorSpec, generator: np.random.Generator) -> torch.Tensor:
    usual = [_BATCH, *[_SIDE if len(spec.shape) == 4 else _LENGTH] * len(spec.shape)]
    shape = [size if given is None else given for given, size in zip(spec.shape, usual)]
    data = torch.from_numpy(draw(spec, shape, generator).data)
    return data.to(getattr(torch, spec.dtype or ""))


def _nested(parts: dict[str, Any]) -> dict[str, Any]:
    """`state.0` and `state.1` make a tuple, and `batch.image` a dict."""
    found: dict[str, Any] = {}
    inner: dict[str, dict[str, Any]] = {}
    for slot, value in parts.items():
        name, _, rest = slot.partition(".")
        found[name] = value
        if rest:
            inner.setdefault(name, {})[rest] = value
    for name, items in inner.items():
        found[name] = whole = _nested(items)
        if (numbers := [str(n) for n in range(len(whole))]) and whole.keys() == {
            *numbers
        }:
            found[name] = tuple(whole[number] for number in numbers)
    return found
