"""Build a call's arguments from what is given, traced and demanded."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from x2gen.emitters.rules.inputs import Free
from x2gen.harness.slots import Slot, as_declared, keys_given, spelled
from x2gen.harness.spec import TensorSpec
from x2gen.ir.graph import Function
from x2gen.ir.types import NONE, Type
from x2gen.verify.candidates import plain_values, tensor_guesses
from x2gen.verify.demands import ITEM, InputNeeds
from x2gen.verify.given import arguments_of
from x2gen.verify.guesses import USUAL_SIZES, drawn, other_size
from x2gen.verify.messages import Autograd, ModelCall

POSITIVE = "positive"  # the choice between normal values and small positive ones
_ABSENT: Any = object()


class NoInputs(Exception):
    """No inputs were found. The message says why, and what the user can do."""


@dataclass
class Clues:
    method: Function
    given: dict[Slot, Any]
    traced: Sequence[Any]
    demands: InputNeeds
    dtype: str  # the model's own floating type
    differentiates: bool  # it asks autograd for a gradient
    is_stateless: bool = False  # as far as the conversion tells


@dataclass
class CallMaker:
    """Makes one call. Each open question takes its answer from `choices`, or else its
    first option; `asked` then holds the options of each."""

    clues: Clues
    choices: dict[Any, Any]
    seed: int = 0
    resized: Collection[str] = ()  # the axes that get their other size
    asked: dict[Any, list[Any]] = field(default_factory=dict)
    axes: set[str] = field(default_factory=set)
    flags: list[str] = field(default_factory=list)  # for the user to complete

    def call(self) -> ModelCall:
        method = self.clues.method
        self.generator = np.random.default_rng(self.seed)
        call = ModelCall(method.name, {}, {})
        if self.clues.differentiates:  # some leave `requires_grad_` to their callers
            modes = [Autograd.ON, Autograd.FROM_INPUTS, Autograd.OFF]
            call.autograd = self.pick("autograd", modes)
        types = arguments_of(method)
        for index, (name, type_) in enumerate(types.items()):
            traced = [*self.clues.traced[index:], _ABSENT][0]
            has_default = index + 1 in method.defaults and traced is _ABSENT
            if has_default and not any(slot[0] == name for slot in self.clues.given):
                if self.pick(("default", name), [True, False]):
                    continue
            in_order = len(call.args) == index < len(types) - method.keyword_only
            value = self.value((name,), (name,), type_, None, traced)
            (call.args if in_order else call.keywords)[name] = value
        return call

    def pick(self, question: Any, options: list[Any]) -> Any:
        self.asked[question] = options
        return self.choices.get(question, options[0])

    def value(
        self, slot: Slot, like: Slot, type_: Type, spec: TensorSpec | None, traced: Any
    ) -> Any:
        """`like` is `slot` as demands know it, where a list's items are all one."""
        given = self.clues.given.get(slot, spec or _ABSENT)
        if given is not _ABSENT and not isinstance(given, TensorSpec):
            return as_declared(given, type_)
        spec = None if given is _ABSENT else given
        if type_.kind == "union":
            if traced is None and not spec:
                return None
            members = [m for m in type_.args if m != NONE]
            kind = "tensor" if isinstance(traced, TensorSpec) else type(traced).__name__
            members = [m for m in members if m.kind == kind] or members
            is_open = NONE in type_.args and not spec
            type_ = self.pick(("type", like), members + [NONE] * is_open)
        if type_.kind in ("tensor", "any"):
            return self.tensor(slot, like, spec, traced)
        if type_.kind in ("tuple", "list", "dict"):
            return self.container(slot, like, type_, spec, traced)
        options = plain_values(like, type_, self.clues.demands)
        if not options:
            raise NoInputs(f"x2gen cannot make up the argument {slot[0]}, a {type_}")
        self.flags.append(f"--input {spelled(slot)}=VALUE")
        is_traced = traced is not _ABSENT and not isinstance(traced, TensorSpec)
        return self.pick(("value", like), [traced] if is_traced else options)

    def container(
        self, slot: Slot, like: Slot, type_: Type, spec: TensorSpec | None, traced: Any
    ) -> Any:
        if isinstance(traced, list | tuple):
            traced = dict(enumerate(traced))
        traced = traced if isinstance(traced, dict) else {}
        given = keys_given(self.clues.given, slot)
        read = self.clues.demands.keys.get(like, [])
        keys: Any = range(len(type_.args))
        if type_.kind == "list":
            needed = [max(n + 1, -n) for n in given or read if isinstance(n, int)]
            lengths = [len(traced)] if traced and not given else [max(needed or [2])]
            more = [] if given or traced else [1, 2, 3, 4]
            keys = range(
                self.pick(("length", like), list(dict.fromkeys(lengths + more)))
            )
        elif type_.kind == "dict":
            made_up = plain_values(like, type_.args[0], self.clues.demands)[:1]
            keys = dict.fromkeys([*given, *(traced or read)] or made_up)
        items = {
            key: self.value(
                (*slot, key),
                (*like, ITEM if type_.kind == "list" else key),
                type_.args[key if type_.kind == "tuple" else -1],
                spec,
                traced.get(key, _ABSENT),
            )
            for key in keys
        }
        return items if type_.kind == "dict" else as_declared([*items.values()], type_)

    def tensor(
        self, slot: Slot, like: Slot, spec: TensorSpec | None, traced: Any
    ) -> torch.Tensor:
        clues = self.clues
        options = tensor_guesses(like, clues.demands, clues.dtype, spec, traced)
        question = slot if spec or traced is not _ABSENT else like
        guess = self.pick(("tensor", question), options)
        shape = [self.size(size) for size in guess.shape]
        if not spec or None in spec.shape:
            known = tuple(None if isinstance(s, Free) else s for s in guess.shape)
            is_demanded = clues.demands.tensors.get(like) or traced is not _ABSENT
            text = TensorSpec(known, guess.dtype) if is_demanded else "SHAPE:DTYPE"
            self.flags.append(f"--input {spelled(slot)}={text}")
        is_open = not (guess.bounds or guess.is_mask)
        positive = is_open and self.pick(POSITIVE, [False, True])
        return drawn(guess, shape, positive, self.generator)

    def size(self, size: int | Free) -> int:
        if not isinstance(size, Free):
            return size
        self.axes.add(size.axis)
        chosen = size.traced
        if chosen is None:
            options = self.given_sizes(size.axis) + USUAL_SIZES[size.axis]
            chosen = self.pick(size.axis, list(dict.fromkeys(options)))
        return other_size(size.axis, chosen) if size.axis in self.resized else chosen

    def given_sizes(self, axis: str) -> list[int]:
        """Inferred arguments mostly share their free sizes with the given ones."""
        given = self.clues.given.values()
        shapes = [v.shape for v in given if isinstance(v, TensorSpec | torch.Tensor)]
        start, end = {"batch": (0, 2), "length": (1, 3)}.get(axis, (2, None))
        is_free = any(None in shape[start : start + 1] for shape in map(tuple, shapes))
        return [] if is_free else [n for s in shapes for n in s[start:end] if n]
