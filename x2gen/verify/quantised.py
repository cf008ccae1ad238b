"""Allow a quantised model one quantisation step in each layer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch.backends import quantized

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.errors import ConversionError
from x2gen.harness.values import leaves
from x2gen.ir.graph import Layer
from x2gen.ir.source import Source
from x2gen.optimizer.quantisation.passes import is_quantised
from x2gen.optimizer.quantisation.weighted import takes_floats
from x2gen.verify.messages import NO_GRID, Rounded
from x2gen.verify.reference import Outcome, Rejected
from x2gen.verify.session import Session

_EXACT_ENGINE = "qnnpack"
_LEVELS = (torch.int8, torch.uint8, torch.int16)
_STEP = (
    "each layer is within one quantisation step of PyTorch's, and the difference grows "
    "from values that round the other way."
)
_CLIPPED = (
    f"each layer is within one quantisation step of PyTorch's {_EXACT_ENGINE} engine. "
    "Its default engine differs more on these inputs, as when its sums overflow."
)


def allowances(
    session: Session, outcomes: list[Outcome]
) -> Iterator[tuple[list[Outcome], str]]:
    """Set the session up for each way to compare. Yields what to expect, and a note."""
    functions = session.program.functions()
    layers = [x for f in functions for x in f.body.walk() if _rounds(x)]
    if not layers or session.checks.has_tolerances:
        return
    is_dynamic = any(map(takes_floats, layers))
    if is_dynamic:  # its last layer gives floats, so its step shows in the result
        session.tolerance = replace(session.tolerance, precision="int8")
    yield _followed(session, outcomes), _STEP
    others = {*quantized.supported_engines} - {quantized.engine}
    if is_dynamic or not any(map(is_quantised, layers)) or _EXACT_ENGINE not in others:
        return
    session.reference.engine = _EXACT_ENGINE
    try:
        yield _followed(session, outcomes), _CLIPPED
    except (Rejected, ConversionError):
        session.reference.engine = None


def _rounds(layer: Layer) -> bool:
    return is_quantised(layer) or record_of(layer).has(Tag.QUANTISES)


def _followed(session: Session, outcomes: list[Outcome]) -> list[Outcome]:
    """Run PyTorch again, so that later replays can round as it does."""
    quantised = []

    def watch(path: str, source: Source, value: Any) -> None:
        for tensor in leaves(value):
            if getattr(tensor, "is_quantized", False):
                if tensor.qscheme() == torch.per_tensor_affine:
                    grid = tensor.q_scale(), tensor.q_zero_point()
                    quantised.append((*grid, tensor.int_repr().numpy()))
            elif getattr(tensor, "dtype", None) in _LEVELS:
                quantised.append((*NO_GRID, tensor.numpy().copy()))

    session.reference.reload(watch)
    again = [session.reference.run(outcome.call) for outcome in outcomes]
    session.ties = Rounded(quantised, [x for o in again for x in o.unrounded])
    return again
