"""`x2gen.json`: what a package was made from, and where each weight went."""

from __future__ import annotations

import json
from importlib import metadata
from pathlib import Path
from typing import Any

from x2gen.emitters.members import Members
from x2gen.errors import ConversionError
from x2gen.files.seals import has_hash, is_own_json, write_json
from x2gen.ir.program import Program
from x2gen.version import __version__
from x2gen.writer.weights import Layout, Placement

MANIFEST, VERIFICATION = "x2gen.json", "verification.json"
WEIGHTS = "model.safetensors"
FORMAT_VERSION = 1
# The keys of the files that the first release wrote, which have no seal.
_FIRST_KEYS = {
    MANIFEST: "format_version tools source_sha256 dtype files weights renamed_layers",
    VERIFICATION: "ok verdict reason inputs absolute_error relative_error divergence "
    "unreached random stateful notes settings",
}


def write_manifest(
    package: Path,
    source_hash: str | None,
    hashes: dict[str, str],
    layout: Layout,
    members: Members,
    program: Program,
) -> None:
    manifest = {
        "format_version": FORMAT_VERSION,
        "tools": {
            "x2gen": __version__,
            **{t: metadata.version(t) for t in ("torch", "black")},
        },
        "source_sha256": source_hash,
        "dtype": "float32" if program.as_float32 else None,
        "files": dict(sorted(hashes.items())),
        "weights": {key: _entry(place) for key, place in layout.placements.items()},
        "exact_checkpoint": program.knows_torch_keys,
        "inputs": program.inputs,
        "examples": program.examples,
        "unconverted": program.unconverted,
        "renamed_layers": {
            ".".join(module.path): prefix[:-1]
            for module, prefix in members.prefixes()
            if ".".join(module.path) != prefix[:-1]
        },
    }
    write_json(package / MANIFEST, manifest)


def _entry(place: Placement) -> dict[str, Any]:
    kind = "parameter" if place.weight.is_parameter else "buffer"
    is_count = (
        not (place.paddle_keys or place.weight.shape) and "int" in place.weight.dtype
    )
    return {
        "kind": kind if place.paddle_keys else "dropped",
        "shape": place.weight.shape,
        "dtype": place.weight.dtype,
        "paddle_keys": place.paddle_keys,
        "stored_as": place.stored_as,
        "transform": place.transform,
        "in_checkpoint": place.in_checkpoint,
        **({"value": place.weight.data.item()} if is_count else {}),
    }


def read_manifest(package: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((package / MANIFEST).read_text(encoding="utf-8"))
        version = int(manifest["format_version"])
        manifest["files"] = dict(manifest["files"])
    except (OSError, ValueError, LookupError, TypeError):
        raise ConversionError(
            f"{package} is not a package that x2gen wrote: it has no readable {MANIFEST}"
        ) from None
    if version > FORMAT_VERSION:
        raise ConversionError(f"{package} was written by a newer x2gen: upgrade x2gen")
    return manifest


def generated_files(manifest: dict[str, Any]) -> list[str]:
    return [*manifest["files"], MANIFEST, VERIFICATION]


def is_as_generated(file: Path, name: str, hashes: dict[str, str]) -> bool:
    """`name` is its path in the package, and `hashes` are the manifest's `files`."""
    if name in _FIRST_KEYS:
        return is_own_json(file, _FIRST_KEYS[name].split())
    return name in hashes and has_hash(file, hashes[name])


def edited_files(package: Path, manifest: dict[str, Any]) -> list[str]:
    hashes = manifest["files"]
    return [
        name
        for name in [*hashes, MANIFEST]
        if (package / name).is_file()
        and not is_as_generated(package / name, name, hashes)
    ]
