"""Put a checkpoint's tensors where the manifest says, or list all that is wrong."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import torch

from x2gen.checkpoints.matching import Match
from x2gen.ir import dtypes
from x2gen.writer.weights import TRANSPOSE

Entries = dict[str, dict[str, Any]]  # the manifest's weights, by their torch key
Tensors = dict[str, torch.Tensor]


@dataclass
class Carried:
    stored: Tensors  # the contents of the new weights file
    read: str  # how the checkpoint was understood, if that is worth saying
    problems: list[str] = field(default_factory=list)
    replaced: int = 0
    kept_buffers: list[str] = field(default_factory=list)
    kept_constants: list[str] = field(default_factory=list)  # no state_dict has them
    casts: set[str] = field(default_factory=set)


def carry(match: Match, entries: Entries, earlier: Tensors) -> Carried:
    """`earlier` is the weights file as it is. What the user added to it stays."""
    given = match.renamed(match.table.attributes | match.table.tensors)
    problems: dict[str, list[str]] = {
        "missing": [],
        "extra": [k for k in match.table.tensors if match.key(k) not in entries],
        "misshapen": [],
        "tied in the package, but different here": [],
    }
    missing, _, misshapen, untied = problems.values()
    carried = Carried({}, str(match))
    for stored_as, keys in _tied_groups(entries):
        entry = entries[keys[0]]
        faults = {k: _misfit(given[k], entries[k]) for k in keys if k in given}
        misshapen += (f"{key} {fault}" for key, fault in faults.items() if fault)
        if stored_as is None or any(faults.values()):
            continue
        if faults:
            first, *others = (_as_stored(given[key], entries[key]) for key in faults)
            if not all(are_equal(first, other) for other in others):
                untied.append(" = ".join(faults))
            carried.stored[stored_as] = first
            carried.replaced += 1
            found = {dtypes.name_of(given[key].dtype) for key in faults} - {
                entry["dtype"]
            }
            carried.casts |= {f"{dtype} to {entry['dtype']}" for dtype in found}
        elif entry["kind"] == "parameter" or stored_as not in earlier:
            missing += keys
        else:
            carried.stored[stored_as] = earlier[stored_as].clone()
            is_buffer = entry["in_checkpoint"]
            (carried.kept_buffers if is_buffer else carried.kept_constants).extend(keys)
    carried.problems = [
        f"{k}: {item}" for k, items in problems.items() for item in items
    ]
    # Copies, since Windows replaces no file that a tensor is mapped to.
    carried.stored |= {
        k: v.clone() for k, v in earlier.items() if k not in carried.stored
    }
    return carried


def _tied_groups(entries: Entries) -> list[tuple[str | None, list[str]]]:
    """Dropped and empty tensors are stored nowhere, so they come under None."""
    groups = defaultdict(list)
    for key, entry in entries.items():
        groups[entry["stored_as"]].append(key)
    return list(groups.items())


def _misfit(tensor: torch.Tensor, entry: dict[str, Any]) -> str:
    if tensor.is_meta:
        return "has no values"
    if list(tensor.shape) != entry["shape"]:
        return f"is {list(tensor.shape)}, not {entry['shape']}"
    # Narrower floats than these come with scales, which a cast would leave out.
    dtype, wanted = dtypes.name_of(tensor.dtype), entry["dtype"]
    if dtype not in dtypes.CODES or dtypes.category(dtype) != dtypes.category(wanted):
        return f"is {dtype}, not {wanted}"
    return ""


def _as_stored(tensor: torch.Tensor, entry: dict[str, Any]) -> torch.Tensor:
    tensor = tensor.detach().to_dense().to(getattr(torch, entry["dtype"]))
    tensor = tensor.T if entry["transform"] == TRANSPOSE else tensor
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def are_equal(one: torch.Tensor, other: torch.Tensor) -> bool:
    if (one.shape, one.dtype) != (other.shape, other.dtype):
        return False
    return bool(torch.allclose(one, other, rtol=0, atol=0, equal_nan=True))
