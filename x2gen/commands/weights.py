"""`x2gen weights`: new weights for a package, and its weights back in PyTorch."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from x2gen.checkpoints.carrying import Carried, Entries, Tensors
from x2gen.checkpoints.layouts import carry_in_its_layout
from x2gen.checkpoints.returning import to_torch
from x2gen.checkpoints.sets import files_of
from x2gen.commands.terminal import Progress, Reply
from x2gen.errors import ConversionError, UsageError
from x2gen.files.replacing import check_not_input, check_output, replacing_files
from x2gen.files.seals import is_sealed, seal
from x2gen.parser.diagnosis import is_safetensors
from x2gen.parser.state import WeightTable
from x2gen.verify.report import NOT_VERIFIED, Report
from x2gen.writer.manifest import VERIFICATION, WEIGHTS, is_as_generated, read_manifest
from x2gen.writer.weights import TRANSPOSE, write_safetensors

_MAX_LISTED = 10


def carry_checkpoint(
    checkpoint: Path,
    package: Path,
    output: Path | None,
    layout: str | None,
    progress: Progress,
) -> Reply:
    manifest, own = read_manifest(package), package / WEIGHTS
    entries = _entries(package, manifest)
    target, given = output or own, files_of(checkpoint)
    is_in_place = (
        target.name == WEIGHTS and target.parent.resolve() == package.resolve()
    )
    if not is_in_place:
        check_output(target, "weights file", is_safetensors, [*given, own])
    elif given[0].name == WEIGHTS:  # a kept copy may be a second name of that file
        check_not_input(own, given)
    progress("reading")
    carried = carry_in_its_layout(checkpoint, entries, _stored(own, entries), layout)
    progress("writing")

    def is_own(file: Path) -> bool:
        return is_sealed(file) or is_as_generated(file, WEIGHTS, manifest["files"])

    reason = f"the weights were replaced by those of {checkpoint.name}"
    report = Report(NOT_VERIFIED, reason)
    with replacing_files(target, is_own=is_own) as replacement:
        digest = _write(replacement.new[0], carried.stored, entries)
        if not is_in_place or digest != manifest["files"].get(WEIGHTS):
            seal(replacement.new[0])
        # First, so that no interruption leaves the earlier verdict on new weights.
        if is_in_place and (package / VERIFICATION).exists():
            report.record(package)
    lines = [*_lines(carried, target), *(f"{kept}." for kept in replacement.kept)]
    if not is_in_place:
        lines.append(f"Use it with: load({str(target)!r})")
    return Reply("\n".join(lines + report.notes), None)


def return_checkpoint(
    file: Path, package: Path, output: Path, like: Path | None, progress: Progress
) -> Reply:
    manifest, own = read_manifest(package), package / WEIGHTS
    entries = _entries(package, manifest)
    inputs = [*files_of(file), own, *(files_of(like) if like else [])]
    check_output(output, "checkpoint", _is_checkpoint, inputs)
    progress("reading")
    returned = to_torch(file, entries, _stored(own, entries), like)
    progress("writing")
    with replacing_files(output) as replacement:
        (new,) = replacement.new
        if output.suffix == ".safetensors":
            if any(tensor.is_complex() for tensor in returned.state.values()):
                raise UsageError("the model has complex weights: name a .pt file")
            table = WeightTable()
            state = {key: table.read(t) for key, t in returned.state.items()}
            write_safetensors(new, state, None)
            seal(new)
        else:
            with new.open("wb") as opened:
                torch.save(returned.state, opened)
    lines = [f"Wrote {output}: {len(returned.state)} tensors."]
    for text, items in {
        "These have other sizes than the original's": returned.resized,
        f"These buffers are not in {file}, and have the package's values": returned.from_package,
        f"The package lacks these, so they have the values of {like}": returned.from_like,
        "These have changed, but are left out, since no state_dict has them": returned.left_out,
    }.items():
        lines += [f"{text}:", *(f"  {item}" for item in sorted(items))] * bool(items)
    if not (like or manifest.get("exact_checkpoint")) and _has_own_buffers(entries):
        lines.append(
            "TorchScript does not record which buffers a state_dict has. If PyTorch "
            "finds unexpected keys, pass a checkpoint of the original as --like."
        )
    return Reply("\n".join([*lines, *(f"{kept}." for kept in replacement.kept)]), None)


def _has_own_buffers(entries: Entries) -> bool:
    return any(
        entry["kind"] == "buffer" and entry["in_checkpoint"] and "running_" not in key
        for key, entry in entries.items()
    )


def _is_checkpoint(head: bytes) -> bool:
    return is_safetensors(head) or head.startswith((b"PK", b"\x80"))


def _write(file: Path, tensors: Tensors, entries: Entries) -> str:
    table = WeightTable()
    turned = [entry for entry in entries.values() if entry["transform"] == TRANSPOSE]
    transposed = [key for entry in turned for key in entry["paddle_keys"]]
    return write_safetensors(
        file, {k: table.read(t) for k, t in tensors.items()}, transposed
    )


def _entries(package: Path, manifest: dict[str, Any]) -> Entries:
    entries = manifest.get("weights", {})
    if not any(entry["in_checkpoint"] for entry in entries.values()):
        raise ConversionError(
            f"{package} has no weights that a checkpoint names, as when its model was "
            "frozen or quantised: convert the new model instead"
        )
    return entries


def _stored(file: Path, entries: Entries) -> Tensors:
    """Nothing if the file was left out of version control, or is a pointer to it."""
    try:
        tensors = safetensors.torch.load_file(file)
    except (OSError, safetensors.SafetensorError):
        return {}
    # The package's `save` may have stored a tied weight under another of its keys.
    usual = {k: e["stored_as"] for e in entries.values() for k in e["paddle_keys"]}
    return {usual.get(key) or key: tensor for key, tensor in tensors.items()}


def _lines(carried: Carried, target: Path) -> Iterator[str]:
    read = f", read {carried.read}" if carried.read else ""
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
