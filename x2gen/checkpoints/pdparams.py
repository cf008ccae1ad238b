"""Read what `paddle.save` wrote, without Paddle, and unpickling only arrays."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

_ALLOWED = {
    "_codecs": ("encode",),
    "builtins": ("tuple",),
    "collections": ("OrderedDict",),
    "numpy": ("ndarray", "dtype"),
    "numpy.core.multiarray": ("_reconstruct", "scalar"),
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if name not in _ALLOWED.get(module.replace("._core.", ".core."), ()):
            raise pickle.UnpicklingError(f"GLOBAL {module}.{name}")
        return super().find_class(module, name)


def load_pdparams(path: Path) -> Any:
    with path.open("rb") as file:
        return _with_tensors(_ArrayUnpickler(file).load())


def _with_tensors(held: Any) -> Any:
    match held:
        case dict():
            return {key: _with_tensors(value) for key, value in held.items()}
        # In a dict around a state_dict, each tensor is saved with its name.
        case (np.ndarray() as array) | (str(), np.ndarray() as array):
            if array.dtype == np.uint16:  # Paddle's stand-in
                return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
            # torch needs complex numbers aligned, which a pickle's bytes may not be.
            return torch.from_numpy(array.copy() if array.dtype.kind == "c" else array)
    return held
