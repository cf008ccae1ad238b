"""Load a checkpoint into a live module, strictly."""

from __future__ import annotations

from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch

from x2gen.checkpoints.matching import best_match
from x2gen.checkpoints.reading import read_tables
from x2gen.errors import ConversionError

_MAX_LISTED = 10


def load_checkpoint(module: torch.nn.Module, path: Path) -> str:
    """Returns how the checkpoint was understood, if that is worth saying."""
    own = module.state_dict(keep_vars=True)
    match = best_match(read_tables(path), own.keys())
    if match.table.is_paddles:
        raise ConversionError(
            f"{path} has Paddle's layout: x2gen weights --to-torch takes it back"
        )
    outside = [f"extra: {key}" for key in match.table.tensors if match.key(key) is None]
    given = match.renamed(match.table.tensors)
    # Layers rename the keys of their older versions, unless they are told their own.
    problems = _load(module, given, getattr(own, "_metadata", None))
    if problems and not _load(module, given, None):
        problems = []
    if problems := problems + outside:
        more = len(problems) - _MAX_LISTED
        lines = [*problems[:_MAX_LISTED], *[f"and {more} more"] * (more > 0)]
        head = f"{path} does not fit this {type(module).__name__}:"
        raise ConversionError("\n  ".join([head, *lines]))
    return str(match)


def _load(module: Any, given: dict[str, Any], versions: Any) -> list[str]:
    state: Any = OrderedDict(given)
    state._metadata = versions
    try:
        missing, extra = module.load_state_dict(state, strict=False)
    except Exception as error:  # a wrong shape, or a layer's own complaint
        lines = [line.strip() for line in str(error).splitlines() if line.strip()]
        return lines[1:] or lines
    own = module.state_dict(keep_vars=True)
    # safetensors keeps one name of a tied weight, and TorchScript every buffer.
    loaded = {id(value) for key, value in own.items() if key in given}
    buffers = dict(module.named_buffers())
    return [
        *(f"missing: {key}" for key in missing if id(own.get(key)) not in loaded),
        *(f"extra: {key}" for key in extra if key not in buffers),
    ]
