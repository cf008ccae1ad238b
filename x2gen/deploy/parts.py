"""Which graphs an export makes, and what the package's manifest knows of their inputs."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from x2gen.deploy.inputs import InputRequest
from x2gen.deploy.shapes import Shapes
from x2gen.errors import ConversionError
from x2gen.harness.spec import TensorSpec, parse_tensor, split_name
from x2gen.harness.values import Array

_CACHE = "past_key_values"


def parts_of(package: Path, asked: InputRequest) -> dict[str, InputRequest]:
    """By what each adds to the prefix. A generator's cached step adds nothing."""
    manifest = _manifest(package)

    def known(method: str, without: str | None = None) -> InputRequest:
        specs, example = (
            [
                s
                for s in manifest.get(key, {}).get(method, ())
                if s.split(".")[0] != without
            ]
            for key in ("inputs", "examples")
        )
        return replace(asked, method=method, known=specs, example=example)

    is_open = not (asked.method or asked.specs or asked.values is not None)
    methods = manifest.get("inputs", {})
    if not is_open or "generation.py" not in manifest.get("files", ()):
        return {"": known(asked.method or "forward")}
    if "decode" not in methods:
        return {"": _decoder(known("step" if "step" in methods else "forward"))}
    step, start = known("decode"), known("decode", without=_CACHE)
    parts = {".encode": known("encode")}
    if start.known != step.known:  # it also makes the encoder's keys and values
        parts[".start"] = replace(start, is_step=True, also=[_step(start)])
    return parts | {"": replace(step, is_step=True, also=[_step(step)])}


def _manifest(package: Path) -> dict[str, Any]:
    file = package / "x2gen.json"
    try:
        return dict(json.loads(file.read_bytes())) if file.is_file() else {}
    except (ValueError, TypeError) as error:
        raise ConversionError(f"cannot read {file}: {error}") from None


def _decoder(step: InputRequest) -> InputRequest:
    """A prompt goes through the same graph, with an empty cache."""
    empty = {
        name: Array(
            np.zeros([1, *(n or 0 for n in spec.shape[1:])], _stored(spec)),
            spec.dtype or "",
        )
        for name, spec in _tensors(step.known)
        if name.startswith(_CACHE)
    }
    prompt = {name: spec.shape for name, spec in _tensors(step.example)}
    batch, length = prompt["input_ids"]
    for name in prompt:
        prompt[name] = (
            batch,
            *(empty[name].data.shape[1:] if name in empty else [length]),
        )
    calls: Any = [prompt, _step(step, holds_the_past="attention_mask")]
    known = [spec for spec in step.known if not spec.startswith("logits_to_keep")]
    known.append("logits_to_keep=1")
    return replace(step, known=known, is_step=True, also=calls, empty=empty)


def _stored(spec: TensorSpec) -> str:
    return (spec.dtype or "").replace("bfloat16", "float32")


def _step(signature: InputRequest, holds_the_past: str = "") -> Shapes:
    """The example's shapes, for one new token."""
    shapes: Any = {name: spec.shape for name, spec in _tensors(signature.example)}
    batch, length = next(iter(shapes.values()))
    for name, shape in shapes.items():
        if name.endswith("_ids"):
            shapes[name] = batch, 1
        elif name == holds_the_past:
            shapes[name] = batch, shape[1] - length + 1
    return shapes


def _tensors(specs: list[str]) -> Iterator[tuple[str, TensorSpec]]:
    pairs = (split_name(spec) for spec in specs if ":" in spec)
    return ((name or "", parse_tensor(text)) for name, text in pairs)
