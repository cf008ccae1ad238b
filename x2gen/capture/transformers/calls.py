"""A method of the package, with the usual keyword arguments of transformers."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from inspect import Parameter
from typing import Any

import torch

from x2gen.capture import nests
from x2gen.capture.examples import Example, filled
from x2gen.capture.transformers.inputs import parameters
from x2gen.capture.transformers.trials import agree

CACHE, LABELS = "past_key_values", "labels"
Arguments = dict[str, Any]


@dataclass(frozen=True)
class UsualCall:
    """`function` takes the model, and then each of `arguments` by keyword."""

    function: Callable[..., Any]
    arguments: Arguments
    defaults: Arguments  # of those that may be left out, which come last
    fillers: dict[str, Callable[..., Any]] = field(default_factory=dict)
    shapes: Arguments | None = None
    first_call: Arguments | None = None  # the one that has no cache yet
    probes: tuple[Arguments, ...] = ()
    labels: Any = None

    def with_sound_fillers(self, model: Any, trusted: Sequence[str] = ()) -> UsualCall:
        """Without those that do not give what the model makes of None."""
        sound = {
            name: filler
            for name, filler in self.fillers.items()
            if name in self.arguments and (name in trusted or self._fills(model, name))
        }
        return replace(self, fillers=sound)

    def _fills(self, model: Any, name: str) -> bool:
        with suppress(Exception):  # the model's own code
            for call in (self.arguments, *self.probes[:1]):
                made = filled(call | {name: None}, self.fillers)
                left_out, given = (
                    self.function(model, **made | {name: value})
                    for value in (None, made[name])
                )
                if not _alike(left_out, given, model.dtype):
                    return False
            return True
        return False

    def with_labels(self, model: Any) -> UsualCall:
        """If they add a loss to the result, and change nothing else."""
        if LABELS in parameters(model) and LABELS not in self.arguments:
            with suppress(Exception):  # the model's own code
                plain = self.function(model, **self.arguments)
                labels = _labels(model, plain["logits"])
                result = self.function(model, **self.arguments, labels=labels)
                if result.pop("loss").isfinite() and _alike(result, plain, model.dtype):
                    probes = tuple(self._labelled(model, call) for call in self.probes)
                    return replace(self, labels=labels, probes=probes)
        return self

    def _labelled(self, model: Any, call: Arguments) -> Arguments:
        return call | {LABELS: _labels(model, self.function(model, **call)["logits"])}

    def example(self) -> Example:
        """With a capture for the first call, and for each call with labels."""
        first, fillers, others = self.arguments, dict(self.fillers), []
        defaults = dict(self.defaults)
        if self.labels is not None:
            others.append(first | {LABELS: self.labels})
            defaults[LABELS] = None
        if self.first_call:
            others.append(self.first_call)
            fillers.pop(CACHE, None)
        function = with_signature(self.function, {**first, **defaults}, defaults)
        unlabelled = (call | {LABELS: None} for call in self.probes if LABELS in call)
        example = Example((), first, function, fillers, tuple(others))
        return replace(example, shapes=self.shapes, probes=(*self.probes, *unlabelled))

    def shortcut(self) -> Example:
        """In the fewest captures. Labels are required: see `results.py`."""
        labels = {} if self.labels is None else {LABELS: self.labels}
        arguments = self.arguments | labels
        function = with_signature(self.function, arguments, self.defaults)
        example = Example((), arguments, function, self.fillers)
        return replace(example, shapes=self.shapes, probes=self.probes)


def _alike(first: Any, second: Any, dtype: Any) -> bool:
    pairs = zip(nests.tensors(first), nests.tensors(second), strict=True)
    return all(agree(a, b, dtype) for a, b in pairs)


def with_signature(
    function: Callable[..., Any], names: Arguments, defaults: Arguments
) -> Callable[..., Any]:
    listed = [Parameter("model", Parameter.POSITIONAL_ONLY)]
    for name in names:
        kind = (
            Parameter.KEYWORD_ONLY
            if name == LABELS
            else Parameter.POSITIONAL_OR_KEYWORD
        )
        listed.append(
            Parameter(name, kind, default=defaults.get(name, Parameter.empty))
        )
    signature = inspect.Signature(listed)

    def method(*args: Any, **keywords: Any) -> Any:
        given = signature.bind(*args, **keywords).arguments
        return function(given.pop("model"), **given)

    method.__signature__ = signature  # type: ignore[attr-defined]
    return method


def _labels(model: Any, logits: Any) -> Any:
    """A value to regress on, several of them or classes to tick, or one class."""
    kind = getattr(model.config, "problem_type", None)
    if logits.shape[-1] == 1:
        return torch.rand_like(logits).squeeze(-1)
    if kind in ("regression", "multi_label_classification"):
        return torch.rand_like(logits).round()
    return torch.randint(logits.shape[-1], logits.shape[:-1], device=logits.device)
