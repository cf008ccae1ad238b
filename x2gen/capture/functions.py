"""Trace the backward of each custom `autograd.Function`, which export would drop.

It is traced right after its forward, into the same graph and so with the same free
sizes. Three marks show the parser where the two lie: see `parser/exported/functions.py`.
"""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import CodeType
from typing import Any
from unittest import mock

import torch
from torch.autograd.function import BackwardCFunction, FunctionCtx, FunctionMeta
from torch.utils.checkpoint import CheckpointFunction

from x2gen.errors import first_line

_library = torch.library.Library("x2gen", "FRAGMENT")


def _mark(name: str, *others: str) -> Any:
    """An operator that gives a tensor like each of its first list."""
    lists = "".join(f"Tensor[] {argument}, " for argument in ("tensors", *others))
    _library.define(f"{name}({lists}str about) -> Tensor[]")
    copy = lambda tensors, *_: [x.clone() for x in tensors]  # noqa: E731
    _library.impl(name, copy, "CompositeExplicitAutograd")
    return torch.fx.node.has_side_effect(getattr(torch.ops.x2gen, name).default)


_FUNCTION_STARTS = _mark("function_starts")
_BACKWARD_STARTS = _mark("backward_starts")
_FUNCTION_ENDS = _mark("function_ends", "gradients", "marked")  # no mark is dead
_NO_SETUP = torch.autograd.Function.setup_context


@contextmanager
def tracing_backwards() -> Iterator[None]:
    """Around a non-strict export.

    `apply` may have been bound long ago, but it asks the class for these two each time.
    """
    active = [True]

    def forward(function: Any) -> Any:
        if function is CheckpointFunction:
            return _without_checkpoint
        own = _own(function, "forward")
        return partial(intercept, function, own) if is_traced(function) else own

    def setup_context(function: Any) -> Any:
        return _NO_SETUP if is_traced(function) else _own(function, "setup_context")

    def is_traced(function: Any) -> bool:
        return active[0] and not function.__module__.startswith("torch.")

    def intercept(function: Any, own: Any, *args: Any, **keywords: Any) -> Any:
        if not (args and isinstance(args[0], BackwardCFunction)):  # not by `apply`
            return own(*args, **keywords)
        active[0] = False  # one that it calls in turn is only arithmetic
        try:
            with _grad_mode_unrecorded():
                return _Application(function, args[1:], keywords).run(args[0])
        finally:
            active[0] = True

    hooks: Any = {
        "forward": property(forward),
        "setup_context": property(setup_context),
    }
    with mock.patch.multiple(FunctionMeta, create=True, **hooks):
        yield


def _without_checkpoint(context: Any, run: Any, keeps_draws: bool, *args: Any) -> Any:
    """Its backward only runs the code again, with gradients. `apply` restores the mode."""
    with torch._C.DisableTorchFunction():
        torch._C._set_grad_enabled(True)
    return run(*args)


def _own(function: Any, name: str) -> Any:
    holder = next(base for base in function.__mro__ if name in vars(base))
    return vars(holder)[name].__get__(None, function)


@contextmanager
def _grad_mode_unrecorded() -> Iterator[None]:
    """`apply` turns gradients off unseen, so the end of a `no_grad` block inside it
    would seem to turn them off for the rest of the graph."""
    switch = torch._C._set_grad_enabled

    def unrecorded(enabled: bool) -> None:
        with torch._C.DisableTorchFunction():
            switch(enabled)

    with mock.patch.object(torch._C, "_set_grad_enabled", unrecorded):
        yield


class _Context(FunctionCtx):
    """The package may be asked for the gradient by any floating input."""

    def __init__(self, args: list[Any]) -> None:
        self.needs_input_grad = tuple(map(_is_floating, args))
        self.to_save = self.dirty_tensors = self.non_differentiable = ()

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        return self.to_save

    saved_variables = saved_tensors


class _Application:
    def __init__(self, function: Any, args: Any, keywords: dict[str, Any]) -> None:
        self.function = function
        self.has_setup = function.setup_context is not _NO_SETUP
        signature = inspect.signature(function.forward)
        own = signature.bind(*[None] * (not self.has_setup), *args, **keywords)
        own.apply_defaults()
        self.args, self.keywords = list(own.args[not self.has_setup :]), own.kwargs
        self.names = _names(function.forward, len(own.args))[not self.has_setup :]
        self.context = _Context(self.args)

    def run(self, real: Any) -> Any:
        """`real` is the context that `apply` has made."""
        places = [n for n, x in enumerate(self.args) if isinstance(x, torch.Tensor)]
        if not places:
            return self.forward(self.args)
        given = [self.args[n] for n in places]
        inputs = _FUNCTION_STARTS(given, self.description(places))
        with torch._C.DisableTorchFunction():  # code may ask this in place of `ctx`
            for x in filter(_is_floating, inputs):
                x.requires_grad_()
        own = dict(zip(places, inputs))
        returned = self.forward([own.get(n, x) for n, x in enumerate(self.args)])
        items = list(returned) if isinstance(returned, tuple) else [returned]
        slots = [n for n, y in enumerate(items) if isinstance(y, torch.Tensor)]
        results = [items[n] for n in slots]
        if not results:
            raise NotImplementedError(f"{self.function.__name__} returns no tensor")
        names = _names(self.function.backward, 1 + len(items))[1:]
        incoming = _BACKWARD_STARTS(results, json.dumps([names[n] for n in slots]))
        seeds = dict(zip(slots, incoming))
        gradients, cause = self.backward([seeds.get(n) for n in range(len(items))])
        reached = [k for k, n in enumerate(places) if gradients.get(n) is not None]
        dirty = [k for k, x in enumerate(inputs) if _in(x, self.context.dirty_tensors)]
        about = json.dumps({"reached": reached, "dirty": dirty, "cause": cause})
        found = [gradients[places[k]] for k in reached]
        outputs = _FUNCTION_ENDS(results, found, [*inputs, *incoming], about)
        # A tensor that is returned twice gets all of its gradient in the last place.
        last = dict(zip(map(id, results), outputs))
        for slot, result in zip(slots, results):
            output = last[id(result)]
            if _in(result, self.context.non_differentiable):
                output = output.detach()
            written = [given[k] for k in dirty if inputs[k] is result]
            items[slot] = written[0].copy_(output) if written else output
        real.mark_dirty(*(given[k] for k in dirty))
        return tuple(items) if isinstance(returned, tuple) else items[0]

    def description(self, places: list[int]) -> str:
        """A number can stay an argument unless the code has that literal too."""
        methods = self.function.forward, self.function.backward
        codes = (getattr(inspect.unwrap(m), "__code__", None) for m in methods)
        literals = [x for code in codes for x in _literals(code)]
        numbers = {
            name: value
            for name, value in zip(self.names, self.args)
            if type(value) is float and value not in literals
        }
        inputs = [self.names[n] for n in places]
        name = self.function.__name__
        return json.dumps({"name": name, "inputs": inputs, "numbers": numbers})

    def forward(self, args: list[Any]) -> Any:
        if not self.has_setup:
            return self.function.forward(self.context, *args, **self.keywords)
        result = self.function.forward(*args, **self.keywords)
        self.function.setup_context(self.context, tuple(args), result)
        return result

    def backward(self, seeds: list[Any]) -> tuple[dict[int, Any], str]:
        """The gradient by each floating argument, or else why there is none."""
        function = self.function
        is_vjp = function.backward is torch.autograd.Function.backward
        try:
            with mock.patch.object(torch.autograd, "_engine_run_backward", _refuse):
                found = (function.vjp if is_vjp else function.backward)(
                    self.context, *seeds
                )
        except Exception as error:  # the user's own code runs here
            return {}, f"{type(error).__name__}: {first_line(error)}"
        items = found if isinstance(found, tuple | list) else [found]
        wanted = self.context.needs_input_grad
        gradients = {n: g for n, g in enumerate(items[: len(wanted)]) if wanted[n]}
        if not all(isinstance(g, torch.Tensor | None) for g in gradients.values()):
            return {}, "it returns something other than tensors"
        return gradients, ""


def _refuse(*args: Any, **keywords: Any) -> None:
    raise NotImplementedError("it runs autograd itself")


def _is_floating(x: Any) -> bool:
    return isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex())


def _in(tensor: Any, tensors: Any) -> bool:
    return any(tensor is other for other in tensors)


def _names(method: Callable[..., Any], count: int) -> list[str]:
    """Of its first positional arguments."""
    names = []
    for parameter in inspect.signature(method).parameters.values():
        is_many = parameter.kind is parameter.VAR_POSITIONAL
        names += [""] * count if is_many else [parameter.name]
    return [*names, *[""] * count][:count]


def _literals(code: Any) -> Iterator[Any]:
    for value in code.co_consts if code else ():
        yield from _literals(value) if isinstance(value, CodeType) else [value]
