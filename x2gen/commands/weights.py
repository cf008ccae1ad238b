"""`x2gen weights`: new weights for a package, whose code stays as it is."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import safetensors.torch

from x2gen.checkpoints.carrying import Carried, Entries, Tensors, carry
from x2gen.checkpoints.matching import Match, best_match
from x2gen.checkpoints.reading import read_tables
from x2gen.commands.terminal import Progress, Result
from x2gen.errors import ConversionError, UsageError
from x2gen.parser.diagnosis import is_safetensors
from x2gen.parser.state import WeightTable
from x2gen.verify.report import NOT_VERIFIED, Report
from x2gen.writer.folder import VERIFICATION, replacing_file
from x2gen.writer.manifest import read_manifest
from x2gen.writer.package import WEIGHTS
from x2gen.writer.weights import write_safetensors

_MAX_LISTED = 10


def carry_checkpoint(
    checkpoint: Path, package: Path, output: Path | None, progress: Progress
) -> Result:
    own = package / WEIGHTS
    target = output or own
    entries = _entries(package)
    progress("reading")
    tables = read_tables(checkpoint)
    _check_files(checkpoint, own, target)
    match = best_match(tables, {k for k, e in entries.items() if e["in_checkpoint"]})
    carried = carry(match, entries, _stored(own))
    progress("writing")
    table = WeightTable()
    with replacing_file(target) as file:
        write_safetensors(file, {k: table.read(t) for k, t in carried.stored.items()})
    is_own = target.resolve() == own.resolve()
    if is_own and (package / VERIFICATION).exists():
        reason = f"the weights were replaced by those of {checkpoint.name}"
        Report(NOT_VERIFIED, reason).record(package)
    lines = list(_lines(carried, match, target))
    if not is_own:
        lines.append(f"Use it with: load({str(target)!r})")
    return Result("\n".join(lines), None)


def _entries(package: Path) -> Entries:
    entries = read_manifest(package).get("weights", {})
    if not any(entry["in_checkpoint"] for entry in entries.values()):
        raise ConversionError(
            f"{package} has no weights that a checkpoint names, as when its model was "
            "frozen or quantised: convert the new model instead"
        )
    return entries


def _check_files(checkpoint: Path, own: Path, target: Path) -> None:
    if own.exists() and checkpoint.samefile(own):
        raise UsageError(f"{checkpoint} is the package's own: pass PyTorch's weights")
    if target.exists() and checkpoint.samefile(target):
        raise UsageError(f"{target} is the checkpoint itself: choose another -o")
    if target != own and target.is_file():
        with target.open("rb") as file:
            head = file.read(16)
        if head and not is_safetensors(head):
            raise ConversionError(f"{target} is no weights file: choose another -o")


def _stored(file: Path) -> Tensors:
    """Nothing if the file was left out of version control, or is a pointer to it."""
    try:
        return safetensors.torch.load_file(file)
    except (FileNotFoundError, safetensors.SafetensorError):
        return {}


def _lines(carried: Carried, match: Match, target: Path) -> Iterator[str]:
    read = f", read {match}" if str(match) else ""
    yield f"Wrote {target}: {carried.replaced} tensors{read}."
    if carried.casts:
        yield f"Cast {', '.join(sorted(carried.casts))}."
    if carried.kept_buffers:
        yield "These buffers are not in the checkpoint, and keep their values:"
        yield from (f"  {key}" for key in carried.kept_buffers)
    if constants := carried.kept_constants:
        more = f" and {len(constants) - _MAX_LISTED} more" * bool(
            constants[_MAX_LISTED:]
        )
        yield (
            "No checkpoint holds these constants of the converted file, so they keep "
            f"their values: {', '.join(constants[:_MAX_LISTED])}{more}"
        )
