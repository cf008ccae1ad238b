"""`x2gen.json`: what a package was made from, and where each weight went."""

from __future__ import annotations

import hashlib
import json
from importlib import metadata
from pathlib import Path
from typing import Any

from x2gen.errors import ConversionError
from x2gen.source.members import Members
from x2gen.version import __version__
from x2gen.writer.weights import Layout, Placement

MANIFEST = "x2gen.json"
FORMAT_VERSION = 1


def file_hash(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        # Large pieces: beside a busy thread, each one waits for Python's lock.
        while chunk := file.read(1 << 23):
            digest.update(chunk)
    return digest.hexdigest()


def manifest_text(
    source_hash: str,
    hashes: dict[str, str],
    layout: Layout,
    members: Members,
    as_float32: bool,
) -> str:
    manifest = {
        "format_version": FORMAT_VERSION,
        "tools": {
            "x2gen": __version__,
            **{t: metadata.version(t) for t in ("torch", "black")},
        },
        "source_sha256": source_hash,
        "dtype": "float32" if as_float32 else None,
        "files": dict(sorted(hashes.items())),
        "weights": {key: _entry(place) for key, place in layout.placements.items()},
        "renamed_layers": {
            ".".join(module.path): prefix[:-1]
            for module, prefix in members.prefixes()
            if ".".join(module.path) != prefix[:-1]
        },
    }
    return json.dumps(manifest, indent=1) + "\n"


def _entry(place: Placement) -> dict[str, Any]:
    kind = "parameter" if place.weight.is_parameter else "buffer"
    return {
        "kind": kind if place.paddle_keys else "dropped",
        "shape": place.weight.shape,
        "dtype": place.weight.dtype,
        "paddle_keys": place.paddle_keys,
        "stored_as": place.stored_as,
        "transform": place.transform,
        "in_checkpoint": place.in_checkpoint,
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


def edited_files(package: Path, manifest: dict[str, Any]) -> list[str]:
    return [
        name
        for name, digest in manifest["files"].items()
        if (package / name).is_file() and file_hash(package / name) != digest
    ]
