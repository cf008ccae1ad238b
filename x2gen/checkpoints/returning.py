"""Turn weights in Paddle's layout into a `state_dict` that the original loads."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from x2gen.checkpoints.carrying import Entries, Tensors, are_equal
from x2gen.checkpoints.matching import Match, best_match
from x2gen.checkpoints.reading import Table, read_tables
from x2gen.emitters.rules.stock import BATCH_COUNT
from x2gen.errors import ConversionError
from x2gen.ir import dtypes
from x2gen.writer.weights import TRANSPOSE, TRANSPOSED_KEY


@dataclass
class StateDict:
    state: Tensors = field(default_factory=dict)  # tied keys hold one tensor
    resized: list[str] = field(default_factory=list)
    from_package: list[str] = field(default_factory=list)  # buffers that the file lacks
    from_like: list[str] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)  # changed, but in no state_dict
    problems: list[str] = field(default_factory=list)


def to_torch(
    file: Path, entries: Entries, own: Tensors, like: Path | None
) -> StateDict:
    """`own` is the package's weights file. `like` is a checkpoint that gives the keys."""
    _check_named(entries)
    returned = StateDict()
    values = _values(_paddle_match(file, entries), entries, own, returned)
    named = {key for key, entry in entries.items() if entry["in_checkpoint"]}
    if like:
        match = best_match(read_tables(like), named)
        named = _follow(match, entries, values, returned)
    else:
        for key in filter(named.__contains__, entries):
            if key in values:
                returned.state[key] = values[key]
            elif not entries[key]["paddle_keys"]:
                returned.state[key] = _dropped(key, entries[key], returned)
    for key in values.keys() - named:
        if (stored_as := entries[key]["stored_as"]) in own:
            entry = entries[key]
            earlier = _as_torch(own[stored_as], entry, entry["transform"] == TRANSPOSE)
            is_returned = any(values[key] is t for t in returned.state.values())
            if not (is_returned or are_equal(values[key], earlier)):
                returned.left_out.append(key)
    if returned.problems:
        head = f"{file} cannot become PyTorch's checkpoint, so nothing was written:"
        raise ConversionError("\n  ".join([head, *returned.problems]))
    return returned


def _check_named(entries: Entries) -> None:
    named = {entry["stored_as"] for entry in entries.values() if entry["in_checkpoint"]}
    for key, entry in entries.items():
        is_learnt = entry["kind"] == "parameter" or key.endswith(".weight_scale")
        if is_learnt and entry["stored_as"] and entry["stored_as"] not in named:
            raise ConversionError(
                f"no checkpoint names the package's {key}, as when its model was "
                "quantised, so the weights have no way back"
            )


def _paddle_match(file: Path, entries: Entries) -> Match:
    keys = {key for entry in entries.values() for key in entry["paddle_keys"]}
    match = best_match(read_tables(file), keys)
    if match.table.is_torchs:
        raise ConversionError(
            f"{file} is PyTorch's already: pass weights that Paddle or x2gen saved"
        )
    return match


def _values(
    match: Match, entries: Entries, own: Tensors, returned: StateDict
) -> Tensors:
    """Of all that the package holds, under PyTorch's keys."""
    table, given = match.table, match.renamed(match.table.tensors)
    ours = {key for entry in entries.values() for key in entry["paddle_keys"]}
    returned.problems += (
        f"extra: {key}" for key in table.tensors if match.key(key) not in ours
    )
    groups: dict[str, list[str]] = {}
    for key, entry in entries.items():
        if entry["paddle_keys"]:
            groups.setdefault(entry["stored_as"] or f"empty {key}", []).append(key)
    values: Tensors = {}
    for stored_as, keys in groups.items():
        entry = entries[keys[0]]
        found = {
            name: _as_torch(given[name], entry, _is_turned(match, name, entry))
            for key in keys
            for name in entries[key]["paddle_keys"]
            if name in given
        }
        if found:
            value, *others = found.values()
            if not all(are_equal(value, other) for other in others):
                tie = " = ".join(found)
                returned.problems.append(f"tied in the package, but not here: {tie}")
            _check_shape(keys[0], value, entry, table, returned)
        elif not entry["stored_as"]:
            value = _zeros(entry)
        elif entry["kind"] == "buffer" and stored_as in own:
            value = _as_torch(own[stored_as], entry, entry["transform"] == TRANSPOSE)
            returned.from_package += keys
        else:
            returned.problems.append(f"missing: {stored_as}")
            continue
        values |= dict.fromkeys(keys, value)
    return values


def _is_turned(match: Match, name: str, entry: dict[str, Any]) -> bool:
    if mark := (match.table.metadata or {}).get(TRANSPOSED_KEY):
        return json.dumps(match.removed + name.removeprefix(match.added)) in mark
    return bool(entry["transform"] == TRANSPOSE)


def _as_torch(tensor: torch.Tensor, entry: dict[str, Any], turn: bool) -> torch.Tensor:
    tensor = tensor.T if turn and tensor.ndim == 2 else tensor
    # A copy: in a mapped file, it may not be aligned as a complex tensor must be.
    tensor = tensor.clone(memory_format=torch.contiguous_format)
    has_parts = tensor.is_floating_point() and tensor.shape[-1:] == (2,)
    is_complex = has_parts and "complex" in entry["dtype"]
    return torch.view_as_complex(tensor) if is_complex else tensor


def _check_shape(
    key: str, value: torch.Tensor, entry: dict[str, Any], table: Table, found: StateDict
) -> None:
    """Other sizes are a new head's, but only where the file's layout is certain."""
    dtype, shape = dtypes.name_of(value.dtype), list(value.shape)
    change = f"{key} is {shape}, not {entry['shape']}"
    if dtypes.category(dtype) != dtypes.category(entry["dtype"]):
        found.problems.append(f"misshapen: {key} is {dtype}, not {entry['dtype']}")
    elif shape != entry["shape"]:
        if table.is_paddles and len(shape) == len(entry["shape"]):
            found.resized.append(change)
        else:
            found.problems.append(f"misshapen: {change}")


def _follow(
    like: Match, entries: Entries, values: Tensors, returned: StateDict
) -> set[str]:
    """Take the keys of `like`, as it spells them. Returns ours that are among them."""
    if like.table.is_paddles:
        raise ConversionError("--like needs a checkpoint of PyTorch's, not of Paddle's")
    for theirs, tensor in like.table.tensors.items():
        if (key := like.key(theirs)) in values:
            returned.state[theirs] = values[key]
        else:
            returned.state[theirs] = tensor.clone()
            returned.from_like += [theirs] * (not theirs.endswith(BATCH_COUNT))
    named = set(like.renamed(like.table.tensors))
    present = set(map(id, returned.state.values()))
    for key, value in values.items():
        entry = entries[key]
        if key not in named and entry["kind"] == "parameter" and entry["in_checkpoint"]:
            if id(value) not in present:
                returned.problems.append(f"missing in the --like checkpoint: {key}")
            elif key.startswith(like.added):  # safetensors hold a tied weight once
                returned.state[like.removed + key.removeprefix(like.added)] = value
    return named


def _dropped(key: str, entry: dict[str, Any], returned: StateDict) -> torch.Tensor:
    if "value" not in entry and not key.endswith(BATCH_COUNT):
        returned.problems.append(f"not in the package, so pass --like: {key}")
    return _zeros(entry).fill_(entry.get("value", 0))


def _zeros(entry: dict[str, Any]) -> torch.Tensor:
    return torch.zeros(entry["shape"], dtype=getattr(torch, entry["dtype"]))
