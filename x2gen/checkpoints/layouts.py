"""Tell PyTorch's layout from Paddle's, which has other keys and some transposes."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

import torch

from x2gen.capture.transformers.loading import load_pretrained
from x2gen.checkpoints.carrying import Carried, Entries, Tensors, carry
from x2gen.checkpoints.matching import best_match
from x2gen.checkpoints.reading import Table, read_tables
from x2gen.checkpoints.sets import files_of
from x2gen.errors import ConversionError, UsageError
from x2gen.ir import dtypes
from x2gen.writer.manifest import MANIFEST, WEIGHTS
from x2gen.writer.weights import TRANSPOSE, TRANSPOSED_KEY

TORCH, PADDLE = "torch", "paddle"
_PARTS = {"complex64": "float32", "complex128": "float64"}


def carry_in_its_layout(
    checkpoint: Path, entries: Entries, earlier: Tensors, layout: str | None
) -> Carried:
    """In the likeliest layout that fits. If none does, the nearest is reported."""
    tables = read_tables(checkpoint)
    attempts = []
    for candidate in _candidates(files_of(checkpoint)[0], tables[0], layout):
        read = _from_torch if candidate == TORCH else _from_paddle
        attempts.append(read(tables, entries, earlier))
        if not attempts[-1].problems:
            return attempts[-1]
    if renamed := _as_transformers_reads(checkpoint):
        attempts.append(_from_torch(renamed, entries, earlier))
        if not attempts[-1].problems:
            return attempts[-1]
    nearest = min(attempts, key=lambda attempt: len(attempt.problems))
    how = f" (read {nearest.read})" if nearest.read else ""
    lines = [
        f"the checkpoint{how} does not fit the package, so nothing was written:",
        *(f"  {problem}" for problem in nearest.problems),
        "If the architecture has changed, convert the model anew.",
    ]
    raise ConversionError("\n".join(lines))


def _candidates(checkpoint: Path, table: Table, layout: str | None) -> list[str]:
    if table.is_paddles:
        if layout == TORCH:
            raise UsageError(
                f"Paddle or x2gen wrote {checkpoint}, so it has Paddle's layout"
            )
        return [PADDLE]
    if layout or table.is_torchs:
        return [layout or TORCH]
    # A package's weights, or a kept copy of them.
    file = checkpoint.resolve()
    is_of_package = any(
        path.name.startswith(WEIGHTS) and path.with_name(MANIFEST).is_file()
        for path in (checkpoint, file)
    )
    return [PADDLE, TORCH] if is_of_package else [TORCH, PADDLE]


def _as_transformers_reads(folder: Path) -> list[Table]:
    """It renames, joins and drops the keys of some models while it loads them."""
    if (folder / "config.json").is_file():
        with suppress(ConversionError):
            return [Table((), load_pretrained(folder).state_dict())]
    return []


def _from_torch(tables: list[Table], entries: Entries, earlier: Tensors) -> Carried:
    keys = {key for key, entry in entries.items() if entry["in_checkpoint"]}
    return carry(best_match(tables, keys), entries, earlier)


def _from_paddle(tables: list[Table], entries: Entries, earlier: Tensors) -> Carried:
    """The entries are restated, under Paddle's keys and with the file's shapes."""
    ours = {key: e for e in entries.values() for key in e["paddle_keys"]}
    for key in sorted(earlier.keys() - ours.keys()):  # the user added them
        ours[key] = {
            "kind": "buffer",
            "shape": list(earlier[key].shape),
            "dtype": dtypes.name_of(earlier[key].dtype),
            "stored_as": key,
            "transform": None,
            "in_checkpoint": True,
        }
    match = best_match(tables, ours)
    # Another conversion of the same model may have transposed other weights.
    mark = (match.table.metadata or {}).get(TRANSPOSED_KEY)
    transposed = set(map(match.key, json.loads(mark))) if mark else None
    restated = {}
    for key, entry in ours.items():
        is_wanted = entry["transform"] == TRANSPOSE
        is_given = is_wanted if transposed is None else key in transposed
        shape = entry["shape"][::-1] if is_given else entry["shape"]
        restated[key] = entry | {
            "shape": [*shape, 2] if entry["dtype"] in _PARTS else shape,
            "dtype": _PARTS.get(entry["dtype"], entry["dtype"]),
            "transform": TRANSPOSE if is_given != is_wanted else None,
        }
    for key, tensor in match.table.tensors.items():
        if tensor.is_complex():  # as a .pdparams file has it
            match.table.tensors[key] = torch.view_as_real(tensor)
    carried = carry(match, restated, earlier)
    carried.read = ", ".join(filter(None, ["in Paddle's layout", carried.read]))
    return carried
