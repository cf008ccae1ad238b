"""The guesses for one argument, the likeliest first."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from x2gen.emitters.rules.inputs import BATCH, LENGTH, SIDES, Free, Guess
from x2gen.harness.slots import Slot
from x2gen.harness.spec import TensorSpec
from x2gen.ir import dtypes
from x2gen.ir.types import Type
from x2gen.verify.demands import InputNeeds
from x2gen.verify.guesses import LENGTH_BOUNDS

_IMAGE = SIDES[2]
_ANY_SHAPES = [
    (BATCH, LENGTH),
    (LENGTH, LENGTH),
    (BATCH, 3, _IMAGE, _IMAGE),
    (BATCH, LENGTH, LENGTH),
    (LENGTH,),
    (3, _IMAGE, _IMAGE),
    (BATCH, 1, _IMAGE, _IMAGE),
    (BATCH, SIDES[1]),
    (BATCH,),
    (),
]
_PLAIN_VALUES: dict[str, list[Any]] = {
    "int": [3, 1, 0, 2, 8],
    "number": [2, 0.5],
    "dtype": [dtypes.CODES["float32"]],
    "float": [0.5, 2.0],
    "complex": [0.5 + 1j],
    "bool": [True, False],
    "str": ["text"],
    "device": ["cpu"],
    "none": [None],
}
_SAMPLE_RATE = re.compile(r"sr|sampl\w+_rate")
_MAX_DEMANDS = 8


def plain_values(slot: Slot, type_: Type, demands: InputNeeds) -> list[Any]:
    """Empty for a type that cannot be made up."""
    usual = _PLAIN_VALUES.get(type_.kind, [])
    if type_.kind == "int" and _SAMPLE_RATE.fullmatch(str(slot[-1])):
        usual = [16000, *usual]
    compared = [v for v in demands.values[slot] if usual and type(v) is type(usual[0])]
    ordered = compared + usual if type_.kind == "str" else usual + compared
    return list(dict.fromkeys(ordered))


def tensor_guesses(
    slot: Slot, demands: InputNeeds, dtype: str, given: TensorSpec | None, traced: Any
) -> list[Guess]:
    """`dtype` is the model's own. A given spec wins over the trace's."""
    guesses = _inferred(slot, demands, dtype)
    if isinstance(traced, TensorSpec):
        fitting = _fitted(guesses, traced)
        shape = _traced_shape(traced, fitting[0])
        free = tuple(Free(s.axis) if isinstance(s, Free) else s for s in shape)
        guesses = [replace(g, shape=s) for s in (shape, free) for g in fitting]
    if given:
        guesses = _fitted(guesses, given)
        guesses = [replace(g, shape=_given_shape(given, g)) for g in guesses]
    return list(dict.fromkeys(guesses))


def _inferred(slot: Slot, demands: InputNeeds, dtype: str) -> list[Guess]:
    own = demands.tensors.get(slot) or demands.tensors.get(slot[:-1], [])
    own = list(dict.fromkeys(own))[:_MAX_DEMANDS]
    if own and own[0].bounds:  # ids must be in range for every table that they reach
        own.sort(key=lambda guess: guess.bounds[1] if guess.bounds else 2**63)
        own.sort(key=lambda guess: guess.bounds != LENGTH_BOUNDS)
    others = [found[0] for s, found in demands.tensors.items() if found and s != slot]
    has_ids = any(guess.bounds for guess in others)
    masks = [
        Guess(shape, mask_dtype, is_mask=True)
        for shape in [(BATCH, LENGTH), (LENGTH, LENGTH)]
        for mask_dtype in (["int64", "bool"] if has_ids else ["bool"]) + [dtype]
    ]
    anything = [Guess(shape, dtype) for shape in _ANY_SHAPES]
    anything.insert(2, Guess((BATCH, LENGTH), "int64", (0, 8)))
    anything.append(Guess((BATCH,), "int64", (0, 1)))
    is_mask = "mask" in str(slot).lower() or (has_ids and not own)
    if is_mask and not (own and own[0].bounds not in (None, (0, 1))):
        return masks + own + others + anything
    return own + others + anything + masks


def _fitted(guesses: list[Guess], spec: TensorSpec) -> list[Guess]:
    """One guess for each way to fill a tensor that the spec allows."""
    is_whole = spec.dtype in (*dtypes.INTEGERS, "bool")
    found: dict[Any, Guess] = {}
    for guess in [*guesses, Guess((), "int64", (0, 1)), Guess(())]:
        if spec.dtype == "uint8" and not (guess.bounds or guess.is_mask):
            guess = replace(guess, bounds=(0, 256))
        if spec.dtype and not guess.is_mask and is_whole != bool(guess.bounds):
            continue
        guess = replace(guess, dtype=spec.dtype or guess.dtype)
        if spec.bounds or (spec.dtype == "bool" and not guess.is_mask):
            guess = replace(guess, bounds=spec.bounds or (0, 1), is_mask=False)
        found.setdefault(replace(guess, shape=()), guess)
    return list(found.values())


def _traced_shape(spec: TensorSpec, like: Guess) -> tuple[int | Free, ...]:
    """Free wherever the first consumer, or else custom, leaves it free."""
    rank, pattern = len(spec.shape), like.shape
    if len(pattern) != rank or any(
        isinstance(wanted, int) and wanted != size
        for wanted, size in zip(pattern, spec.shape)
    ):
        rest: list[int | Free] = [0, *[_IMAGE] * rank] if rank > 3 else [LENGTH, 0]
        pattern = (BATCH, *rest)
    return tuple(
        Free(wanted.axis, size) if isinstance(wanted, Free) else size or 0
        for wanted, size in zip(pattern, spec.shape)
    )


def _given_shape(spec: TensorSpec, like: Guess) -> tuple[int | Free, ...]:
    rank = len(spec.shape)
    usual = [BATCH, *[SIDES.get(rank - 2, LENGTH) if rank > 3 else LENGTH] * rank]
    pattern = like.shape if len(like.shape) == rank else usual
    return tuple(
        wanted if size is None else size for wanted, size in zip(pattern, spec.shape)
    )
