"""What to capture of a live module: its methods, each with a call."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from x2gen.errors import ConversionError


@dataclass(frozen=True)
class Example:
    """One method of the package, and a call of it."""

    args: tuple[Any, ...] = ()
    keywords: dict[str, Any] = field(default_factory=dict)
    # Stands for the module's method, and takes the module first.
    function: Callable[..., Any] | None = None
    # What None stands for, as a function of other arguments, which it takes by name.
    fillers: dict[str, Callable[..., Any]] = field(default_factory=dict)
    # Further calls by keyword, which differ in the arguments that are None.
    others: tuple[dict[str, Any], ...] = ()
    # For an argument, its structure with the free axes in place of each tensor.
    shapes: dict[str, Any] | None = None
    # Calls by keyword at other sizes, for which the captures must hold as well.
    probes: tuple[dict[str, Any], ...] = ()

    def bound_to(self, module: Any, name: str) -> Callable[..., Any]:
        """What to call. For `forward` that is the module, so that its hooks run."""
        if self.function:
            return partial(self.function, module)
        return module if name == "forward" else getattr(module, name)

    def signature(self, module: Any, name: str) -> inspect.Signature:
        is_plain = name == "forward" and not self.function
        return inspect.signature(
            module.forward if is_plain else self.bound_to(module, name)
        )


def filled(call: dict[str, Any], fillers: dict[str, Any]) -> dict[str, Any]:
    """With what each None stands for."""
    call = dict(call)
    for name, filler in fillers.items():
        if name in call and call[name] is None:
            call[name] = filler(*map(call.get, inspect.signature(filler).parameters))
    return call


@dataclass(frozen=True)
class Live:
    module: torch.nn.Module
    methods: dict[str, Example]
    # Methods that the package has without a capture. Verification calls them too.
    written: dict[str, Example] = field(default_factory=dict)


def is_live(source: Any) -> bool:
    return isinstance(source, torch.nn.Module) and not isinstance(
        source, torch.jit.ScriptModule
    )


def live(
    module: torch.nn.Module,
    example_inputs: Any = None,
    methods: Mapping[str, Any] | None = None,
) -> Live:
    """Read what users pass to `x2gen.convert`."""
    given = {} if example_inputs is None else {"forward": example_inputs}
    given |= methods or {}
    for name in given:
        if not inspect.isroutine(getattr(module, name, None)) and name != "forward":
            raise ConversionError(f"{type(module).__name__} has no method {name!r}")
    return Live(module, {k: _example(module, k, call) for k, call in given.items()})


def _example(module: torch.nn.Module, name: str, call: Any) -> Example:
    if isinstance(call, Example):
        return call
    signature = Example().signature(module, name)
    options = [Example((call,))]
    if isinstance(call, tuple | list):  # a list is also what a method may take
        spread = Example(tuple(call))
        options = [spread, *options * isinstance(call, list)]
    elif isinstance(call, Mapping) and all(isinstance(key, str) for key in call):
        options.insert(0, Example((), dict(call)))
    errors = []
    for example in options:
        try:
            signature.bind(*example.args, **example.keywords)
            return example
        except TypeError as error:
            errors.append(error)
    names = ", ".join(signature.parameters)
    raise ConversionError(f"the example does not fit {name}({names}): {errors[0]}")
