"""Where each tensor is stored, and the safetensors file that holds them."""

from __future__ import annotations

import hashlib
import json
import struct
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np

from x2gen.emitters.members import Members
from x2gen.files.hashes import PIECE_BYTES
from x2gen.files.seals import BLANK_SEAL, SEAL_KEY
from x2gen.ir.program import Module
from x2gen.ir.weights import Weight

TRANSPOSE = "transpose"
TRANSPOSED_KEY = "x2gen_transposed"  # in the metadata of a weights file
_LARGE_BYTES, _MOST_WAITING = 1 << 19, 4
_STRIP = 128  # columns of a transpose that stay in the cache while they are copied


@dataclass
class Placement:
    """One of PyTorch's tensors in the package."""

    weight: Weight
    paddle_keys: list[str]  # none if it is dropped
    transform: str | None
    in_checkpoint: bool  # PyTorch's state_dict has it
    stored_as: str | None = None


@dataclass
class Layout:
    placements: dict[str, Placement] = field(default_factory=dict)  # by torch key

    @property
    def stored(self) -> dict[str, Weight]:
        """The contents of the weights file. Transposes are views, not copies."""
        found = {}
        for place in self.placements.values():
            if place.stored_as and place.stored_as not in found:
                data = place.weight.data
                data = data.T if place.transform == TRANSPOSE else data
                found[place.stored_as] = Weight(data, place.weight.dtype)
        return found

    @property
    def transposed(self) -> list[str]:
        places = [p for p in self.placements.values() if p.transform == TRANSPOSE]
        return [key for place in places for key in place.paddle_keys]


def lay_out(members: Members) -> Layout:
    layout = Layout()
    first_keys: dict[Weight, str] = {}
    for module, prefix, source in _named_modules(members):
        for name, weight in module.weights.items():
            keys = [prefix + key for key in members.keys(module, name)]
            is_transposed = module.stock and name in module.stock.transposed
            transform = TRANSPOSE if is_transposed else None
            place = Placement(weight, keys, transform, name in source.torch_keys)
            # A tensor without elements is not stored: `load()` makes it.
            if keys and weight.data.size:
                place.stored_as = first_keys.setdefault(weight, keys[0])
            layout.placements[".".join([*source.path, name])] = place
    return layout


def _named_modules(members: Members) -> Iterator[tuple[Module, str, Module]]:
    """Each under each of its names: its prefix in Paddle, and what the source had there."""
    prefixes = dict(members.prefixes())
    yield from ((module, prefix, module) for module, prefix in prefixes.items())
    for holder, start in prefixes.items():
        for name, alias in holder.aliases.items():
            own, depth = members.keys(holder, name)[0], len(alias.target.path)
            copies = {m.path[len(alias.copy.path) :]: m for m in alias.copy.walk()}
            for module, prefix in members.prefixes(alias.target):
                if copy := copies.get(module.path[depth:]):
                    yield module, f"{start}{own}.{prefix}", copy


def write_safetensors(
    path: Path,
    tensors: Mapping[str, Weight],
    transposed: Iterable[str] | None,
    outdated: Event | None = None,
) -> str:
    """Write one tensor at a time, where the library would copy all. Returns the hash.

    The seal is left blank, since it costs a second pass. A complex tensor gets a last
    axis for its two parts. Without `transposed`, the file has PyTorch's layout.
    """
    # Widest first, so that each tensor is aligned. Then largest first, so that `load()`
    # holds its largest copies while the model is still empty.
    order = sorted(tensors, key=lambda key: -tensors[key].data.size)
    order.sort(key=lambda key: -tensors[key].data.real.itemsize)
    marks = {SEAL_KEY: BLANK_SEAL}
    if transposed is None:
        marks["format"] = "pt"
    else:
        marks[TRANSPOSED_KEY] = json.dumps(sorted(transposed))
    header: dict[str, Any] = {"__metadata__": marks}
    end = 0
    for key in order:
        weight = tensors[key]
        shape = [*weight.shape, 2] if "complex" in weight.dtype else weight.shape
        offsets = [end, end := end + weight.data.nbytes]
        header[key] = {
            "dtype": _kind(weight),
            "shape": shape,
            "data_offsets": offsets,
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    start = struct.pack("<Q", len(text)) + text
    digest = hashlib.sha256(start)
    path.touch()  # room may be reserved in it
    with path.open("r+b") as file, ThreadPoolExecutor(1) as hasher:
        file.write(start)
        hashed: deque[Future[None]] = deque()
        pieces = (piece for key in order for piece in _pieces(tensors[key].data))
        for piece in _gathered(pieces):
            if outdated and outdated.is_set():
                return ""
            file.write(piece)
            hashed.append(hasher.submit(digest.update, piece))
            if len(hashed) > _MOST_WAITING:
                hashed.popleft().result()
        file.truncate()
    return digest.hexdigest()


def _kind(weight: Weight) -> str:
    """safetensors' name for its dtype, such as F32."""
    part = weight.data.real.dtype
    usual = f"{part.kind.upper()}{8 * part.itemsize}"
    return {"bool": "BOOL", "bfloat16": "BF16"}.get(weight.dtype, usual)


def _pieces(data: np.ndarray) -> Iterator[Any]:
    """Its bytes, a few rows at a time, so that a transpose is never copied whole."""
    data = np.atleast_1d(data)
    rows = max(PIECE_BYTES * len(data) // max(data.nbytes, 1), 1)
    for start in range(0, len(data), rows):
        yield _dense(data[start : start + rows]).reshape(-1).view(np.uint8).data


def _gathered(pieces: Iterable[Any]) -> Iterator[Any]:
    """Small ones joined: beside a busy thread, each piece waits for Python's lock."""
    held, size = list[Any](), 0
    for piece in pieces:
        # To join a large one would hold that lock too long.
        is_large = len(piece) >= _LARGE_BYTES
        if held and (is_large or size >= PIECE_BYTES // 2):
            yield b"".join(held)
            held, size = [], 0
        if is_large:
            yield piece
        else:
            held.append(piece)
            size += len(piece)
    yield b"".join(held)


def _dense(data: np.ndarray) -> np.ndarray:
    if data.ndim != 2 or data.flags.c_contiguous:
        return np.ascontiguousarray(data)
    dense = np.empty(data.shape, data.dtype)
    for start in range(0, data.shape[1], _STRIP):
        dense[:, start : start + _STRIP] = data[:, start : start + _STRIP]
    return dense
