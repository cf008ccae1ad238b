"""Read the shapes that a trace remembers, without unpickling an arbitrary object."""

from __future__ import annotations

import pickle
import re
from pathlib import Path
from typing import Any

import torch

from x2gen.files.archives import zip_file
from x2gen.harness.spec import TensorSpec
from x2gen.ir import dtypes


def traced_inputs(path: Path, method: str) -> list[Any]:
    """The arguments of the trace, with a TensorSpec for each tensor. Often none."""
    with zip_file(path) as archive:
        for name in archive.namelist():
            if name.partition("/")[2] == "traced_inputs.pkl":
                with archive.open(name) as file:
                    try:
                        return list(_ShapeReader(file).load().get(method, ()))
                    except pickle.UnpicklingError:
                        break
    return []


class _ShapeReader(pickle.Unpickler):
    def persistent_load(self, storage: Any) -> Any:
        return storage[1]

    def find_class(self, module: str, name: str) -> Any:
        if name == "_rebuild_tensor_v2":
            return lambda dtype, offset, shape, *_: TensorSpec(tuple(shape), dtype)
        if module == "torch.jit._pickle":
            return lambda value, *_: value
        if name == "OrderedDict":
            return dict
        if module == "torch" and re.fullmatch(r"(?!Q)\w+Storage", name):
            return dtypes.name_of(torch.serialization.StorageType(name).dtype)
        raise pickle.UnpicklingError(name)
