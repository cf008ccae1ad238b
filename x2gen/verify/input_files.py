"""Read inputs from files. Nothing here unpickles an arbitrary object."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from x2gen.errors import UsageError
from x2gen.parser.diagnosis import is_safetensors


def read_inputs(path: Path) -> Any:
    """The file that `--inputs` names, whatever its extension."""
    try:
        with path.open("rb") as file:
            head = file.read(128)
            if is_safetensors(head):
                return safetensors.torch.load(head + file.read())
            file.seek(0)
            if head.startswith(b"\x93NUMPY"):
                return np.load(file, allow_pickle=False)
            if head.startswith(b"PK") and b".npy" in head:
                arrays = dict(np.load(file, allow_pickle=False))
                unnamed = list(arrays) == [f"arr_{n}" for n in range(len(arrays))]
                return tuple(arrays.values()) if unnamed else arrays
            file.seek(0)
            return torch.load(file, map_location="cpu", weights_only=True)
    except Exception as error:  # each reader has errors of its own
        raise UsageError(
            f"cannot read inputs from {path} ({type(error).__name__}): it must be .npz, "
            ".npy, .safetensors, or a torch.save of tensors, tuples, lists and dicts. "
            "Other objects are never unpickled, since that could run code"
        ) from error
