"""Plan the calls of a live module from its example, whose values it is known to take."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from x2gen.capture.specs import parts_of
from x2gen.harness.spec import parse_tensor, split_name
from x2gen.verify.arguments import NoInputs
from x2gen.verify.guesses import other_size
from x2gen.verify.messages import Autograd, ModelCall
from x2gen.verify.reference import Outcome, Reference, Rejected
from x2gen.verify.synthesis import STATEFUL_CALLS, Plan


def plan_example(call: ModelCall, specs: Sequence[str], reference: Reference) -> Plan:
    """`specs` say which sizes the package leaves free. Raises NoInputs."""
    first = first_outcome(call, reference)
    call, free = first.call, _free_axes(call, specs)
    # Sizes that are equal in the example may have to be, and so stay equal.
    kinds: dict[int, str] = {}
    for tensor, axes in free.values():
        for axis in axes:
            kind = "image" if tensor.dim() > 3 and axis > 1 else "length"
            kinds.setdefault(tensor.shape[axis], kind if axis else "batch")
    batches = {size for size, kind in kinds.items() if kind == "batch"}

    def resized(sizes: frozenset[int]) -> ModelCall:
        def leaf(x: Any) -> Any:
            for axis in free[id(x)][1] if id(x) in free else ():
                if (size := x.shape[axis]) in sizes:
                    places = torch.arange(other_size(kinds[size], size)) % size
                    x = x.index_select(axis, places)
            return x

        return replace(call.mapped(leaf), is_resized=True)

    subsets = dict.fromkeys(map(frozenset, [kinds, batches, kinds.keys() - batches]))
    repeats = [_scaled(call, 1 / n) for n in range(2, STATEFUL_CALLS + 1)]
    return Plan(first, [resized(sizes) for sizes in subsets if sizes], repeats)


def first_outcome(call: ModelCall, reference: Reference) -> Outcome:
    errors = []
    # A model may take gradients itself.
    for mode in dict.fromkeys([call.autograd, *Autograd]):
        try:
            return reference.run(replace(call, autograd=mode))
        except Rejected as error:
            errors.append(error)
            reference.reload()
    raise NoInputs(f"PyTorch itself fails on the inputs: {errors[0]}")


def _free_axes(
    call: ModelCall, specs: Sequence[str]
) -> dict[int, tuple[Any, list[int]]]:
    """Each tensor with its axes, by its identity."""
    texts = dict(map(split_name, specs))
    found = {}
    for slot, x in parts_of(call.args | call.keywords):
        if isinstance(x, torch.Tensor) and "?" in texts.get(slot, "?"):
            shape = parse_tensor(texts.get(slot, "?")).shape
            pairs = enumerate(zip(shape, x.shape))
            found[id(x)] = x, [axis for axis, (s, own) in pairs if s is None and own]
    return found


def _scaled(call: ModelCall, factor: float) -> ModelCall:
    def leaf(x: Any) -> Any:
        return x * factor if torch.is_tensor(x) and x.is_floating_point() else x

    return call.mapped(leaf)
