"""Say what a file is when it is not TorchScript, without running anything in it."""

from __future__ import annotations

import pickletools
import re
import zipfile
import zlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import IO

import torch

from x2gen.errors import first_line
from x2gen.files.archives import zip_file

CAN_SCRIPT = hasattr(getattr(torch, "jit", None), "trace")
_SAVE = (
    "torch.jit.trace(model.eval(), example).save('model.pt')"
    if CAN_SCRIPT
    else "torch.export.save(torch.export.export(model.eval(), (example,)), 'model.pt2')"
)
_FROM_WEIGHTS = (
    "name the code that builds the model, and give it this file: x2gen convert "
    "'net.py:Net(width=64)' --weights CHECKPOINT -o DIR --input 1x3x224x224"
)
AGAIN = "download or save it again"
_TORCH_PACKAGE = (
    "is a torch.package archive, which x2gen does not read: load the model with "
    f"torch.package.PackageImporter, then run {_SAVE}"
)
_PDPARAMS = (
    "is a .pdparams file, which holds weights that are Paddle's already: read it with "
    "paddle.load. x2gen takes PyTorch's files"
)
_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
_PADDLE_MARK = "StructuredToParameterName@@"  # a key of each saved state_dict
_MAX_OPCODES = 100_000

_UNKNOWN_OPERATOR = re.compile(r"Unknown builtin op: (\w+::\w+)")
_UNKNOWN_CLASS = re.compile(r"Unknown type name '[\w.]*torch\.classes\.([\w.]+)'")
_MOBILE = re.compile(r"xnnpack|prepacked|vulkan|metal|nnapi|coreml|backends", re.I)


def wrong_file(path: Path) -> str | None:
    """The rest of a sentence that starts with the path. None for TorchScript."""
    try:
        if path.is_dir():
            return (
                "is a folder, and no TorchScript file or transformers model, which "
                "would have a config.json"
            )
        with path.open("rb") as file:
            head = file.read(256)
            file.seek(0)
            if head.startswith(b"PK"):
                return _archive(path)
            return _pickle(file, head) if head[:1] == b"\x80" else _other(head)
    except FileNotFoundError:
        return "does not exist: check the path"
    except OSError as error:
        return f"cannot be read: {error.strerror}"


def foreign_format(path: Path) -> str | None:
    """The same for a file that serves neither as model nor as checkpoint."""
    problem = wrong_file(path)
    return problem if problem == _TORCH_PACKAGE else None


def is_pdparams(path: Path) -> bool:
    return wrong_file(path) == _PDPARAMS


def load_failure(error: Exception) -> str:
    """The same for a TorchScript file that PyTorch does not load."""
    text = str(error)
    unknown = _UNKNOWN_OPERATOR.search(text) or _UNKNOWN_CLASS.search(text)
    if unknown and _MOBILE.search(unknown[1]):
        return (
            f"needs a mobile back end ({unknown[1]}): save the model as it was "
            "before optimize_for_mobile or to_backend, and convert that"
        )
    if unknown and unknown[1].startswith("aten::"):
        return (
            f"needs the operator {unknown[1]}, which this PyTorch lacks: "
            "save the model again with this PyTorch"
        )
    if unknown:
        return (
            f"needs the custom {'operator' if '::' in unknown[1] else 'class'} "
            f"{unknown[1]}, which is not registered: import its library in a "
            "--plugin file, or save the model again without it"
        )
    if "required keyword attribute 'value' is undefined" in text:
        return (
            "holds constants that PyTorch cannot load, as optimize_for_inference "
            "leaves them: save the model as it was before that call"
        )
    if reserved := re.search(r"expected ident but found '(\w+)'", text):
        return (
            f"has a member called {reserved[1]}, a name that PyTorch saves but cannot "
            "load: rename it, and save the model again"
        )
    cause = first_line(error) or type(error).__name__
    return f"is a TorchScript file that PyTorch cannot load ({cause}): {AGAIN}"


def _archive(path: Path) -> str | None:
    try:
        with zip_file(path) as archive:
            names = {name.partition("/")[2]: name for name in archive.namelist()}
            if "constants.pkl" in names:
                return None
            if ".data/extern_modules" in names:
                return _TORCH_PACKAGE
            if "data.pkl" in names:
                with archive.open(names["data.pkl"]) as data:
                    return _saved_object(_pickled_words(data))
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, ValueError):
        return f"is truncated or damaged, so it is no whole TorchScript file: {AGAIN}"
    return "is a zip archive, not a TorchScript file: unpack it, and pass the model"


def _pickle(file: IO[bytes], head: bytes) -> str:
    if is_safetensors(head):
        return _other(head)
    # torch.save's old format has three small pickles before the object.
    for _ in range(3 if _LEGACY_MAGIC in head else 0):
        _pickled_words(file)
    words = _pickled_words(file)
    if _PADDLE_MARK in words or file.name.endswith(".pdparams"):
        return _PDPARAMS
    return _saved_object(words) if any("torch" in w for w in words) else _other(head)


def _pickled_words(file: IO[bytes]) -> set[str]:
    words = set()
    with suppress(ValueError, MemoryError, OverflowError):
        for _, argument, _ in islice(pickletools.genops(file), _MAX_OPCODES):
            if isinstance(argument, str):
                words.add(argument)
    return words


def _saved_object(words: Iterable[str]) -> str:
    if "_modules" in words:
        return (
            "is a pickled nn.Module from torch.save, not TorchScript: where its class "
            "can be imported, load it with torch.load, then run "
            "x2gen.convert(model.eval(), DIR, example)"
        )
    return (
        "is a state_dict checkpoint or other data from torch.save, not TorchScript: "
        f"it has no code, so {_FROM_WEIGHTS}"
    )


def is_safetensors(head: bytes) -> bool:
    return head[5:9] == b"\0\0\0{"


def is_lfs_pointer(head: bytes) -> bool:
    return head.startswith(b"version https://git-lfs")


def _other(head: bytes) -> str:
    if not head:
        return f"is empty, so it is no TorchScript file: {AGAIN}"
    if is_lfs_pointer(head):
        return "is a Git LFS pointer, not the TorchScript file: run `git lfs pull`"
    if is_safetensors(head):
        return (
            "is a safetensors file, not TorchScript: it has no code, "
            f"so {_FROM_WEIGHTS}"
        )
    # Protocol buffers: the format's version, then the producer, domain or graph.
    if re.match(rb'\x08[\x01-\x1f][\x12\x1a"(2:B]', head):
        return (
            "is an ONNX model, not TorchScript: in the PyTorch code that exported "
            f"it, run {_SAVE}"
        )
    if re.match(rb"\s*<(!doctype|html)", head, re.I):
        return "is a web page, not a TorchScript file: download the raw file"
    return f"is not a TorchScript file: make one with {_SAVE}"
