"""The parameters that a method has in the package, and the calls to capture."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from inspect import Parameter
from itertools import product
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from x2gen.capture import nests
from x2gen.capture.examples import Example

Arguments = dict[str, Any]
# Each doubles the number of captures.
_MOST_OPTIONAL = 3


class Parameters:
    """`*inputs` becomes `inputs_0`, `inputs_1`, and `**options` the keywords given."""

    def __init__(self, signature: inspect.Signature, example: Example) -> None:
        self.signature, self.example = signature, example
        self.defaults: Arguments = {}
        self.keywords: list[str] = []  # those that cannot be passed by position
        self.spread: list[str] = []  # the items of `*inputs`
        self.calls = [self._named(example.args, example.keywords)]
        self.calls += (self._named((), other) for other in example.others)

    def _named(self, args: tuple[Any, ...], keywords: Arguments) -> Arguments:
        given = self.signature.bind(*args, **keywords).arguments
        named: Arguments = {}
        self.keywords, has_gap = [], False
        for name, parameter in self.signature.parameters.items():
            if parameter.kind is Parameter.VAR_POSITIONAL:
                items = {f"{name}_{n}": x for n, x in enumerate(given.get(name, ()))}
                self.spread = self.spread or list(items)
            elif parameter.kind is Parameter.VAR_KEYWORD:
                items, has_gap = given.get(name, {}), True
            elif _is_literal(parameter.default):
                self.defaults[name] = parameter.default
                items = {name: given.get(name, parameter.default)}
            else:
                items = {name: given[name]} if name in given else {}
                has_gap |= not items
            if has_gap or parameter.kind is Parameter.KEYWORD_ONLY:
                self.keywords += items
            named |= items
        return named

    def split(self, named: Arguments) -> tuple[list[Any], Arguments]:
        """As positional arguments and keywords, which is how hooks see them."""
        names = [name for name in named if name not in self.keywords]
        kinds = self.signature.parameters
        only = [p for p in kinds.values() if p.kind is Parameter.POSITIONAL_ONLY]
        count = max(len(self.example.args), len(only))
        rest = {
            name: value
            for name, value in named.items()
            if name not in names[:count]
            if name in self.example.keywords or not self.is_default(name, value)
        }
        return [named[name] for name in names[:count]], rest

    def is_default(self, name: str, value: Any) -> bool:
        default = self.defaults.get(name)
        is_alike = type(value) is type(default) and not nests.tensors(value)
        return is_alike and value == default

    @property
    def fullest(self) -> Arguments:
        """Each argument as the first call has it that does not leave it out."""
        found = {}
        for name, value in self.calls[0].items():
            given = (c[name] for c in self.calls if not self.is_default(name, c[name]))
            found[name] = next(given, value)
        return found

    @property
    def numbers(self) -> list[str]:
        kinds = {k: {type(call[k]) for call in self.calls} for k in self.calls[0]}
        return [
            name
            for name, own in kinds.items()
            if own in ({int}, {float})
            if name not in self.optional or type(self.defaults[name]) in own
        ]

    @property
    def optional(self) -> list[str]:
        """The arguments that are captured both at their default and otherwise."""
        varying, others = [], []
        for name, value in self.fullest.items():
            if self.is_default(name, value) or name in self.example.fillers:
                continue
            if any(self.is_default(name, call[name]) for call in self.calls):
                varying.append(name)
            elif name in self.defaults and _can_be_told(self.defaults[name], value):
                others.append(name)
        if not self.example.function:
            flags = (k for k, v in self.calls[0].items() if type(v) is bool)
            others += (
                name for name in flags if self.is_default(name, self.calls[0][name])
            )
        return varying + others[: max(0, _MOST_OPTIONAL - len(varying))]

    def variants(self) -> Iterator[tuple[dict[str, bool], Arguments]]:
        """Whether each optional argument is left out, with a call. The example's is
        the first."""
        names = self.optional
        first = [self.is_default(name, self.calls[0][name]) for name in names]
        for flags in product(*((flag, not flag) for flag in first)):
            absent = dict(zip(names, flags))
            nearest = min(self.calls, key=lambda call: self._distance(call, absent))
            call, fullest = dict(nearest), self.fullest
            for name in names:
                if absent[name]:
                    call[name] = self.defaults.get(name)
                elif self.is_default(name, call[name]):
                    is_flag = type(call[name]) is bool
                    call[name] = not call[name] if is_flag else fullest[name]
            yield absent, call

    def _distance(self, call: Arguments, absent: dict[str, bool]) -> int:
        return sum(self.is_default(k, call[k]) != flag for k, flag in absent.items())


def _is_literal(value: Any) -> bool:
    kinds = (type(None), bool, int, float, str)
    return all(type(leaf) in kinds for leaf in tree_leaves(value))


def _can_be_told(default: Any, value: Any) -> bool:
    """Whether `is None` or `==` tells the default from the value."""
    is_number = isinstance(default, int | float | str) and not torch.is_tensor(value)
    return default is None or (is_number and isinstance(value, int | float | str))
