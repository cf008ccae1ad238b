"""Match what the user gives to a method's arguments."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from x2gen.errors import UsageError
from x2gen.harness.slots import Slot, by_name, find_slot, with_specs
from x2gen.harness.spec import TensorSpec, numbered
from x2gen.harness.values import mapped
from x2gen.ir.graph import Function
from x2gen.ir.types import Type
from x2gen.verify.input_files import read_inputs


def arguments_of(method: Function) -> dict[str, Type]:
    return {param.name: param.type for param in method.params[1:]}


def given_arguments(
    method: Function, specs: Sequence[str], inputs: Any
) -> dict[Slot, Any]:
    """Values and TensorSpecs. A spec wins over `inputs`."""
    types = arguments_of(method)
    found = {} if inputs is None else by_name(read_tensors(inputs), types)
    values = {find_slot(name, types)[0]: value for name, value in found.items()}
    sizes: dict[str, int] = {}
    return {
        slot: numbered(value, sizes) if isinstance(value, TensorSpec) else value
        for slot, value in with_specs(values, specs, types).items()
    }


def read_tensors(inputs: Any) -> Any:
    """Given inputs, or those in the file that they name, with tensors for arrays."""
    if isinstance(inputs, str | os.PathLike):
        inputs = read_inputs(Path(inputs))
    return mapped(inputs, _as_torch)


def _as_torch(value: Any) -> Any:
    if isinstance(value, Mapping):  # such as a tokenizer's result
        return mapped(dict(value), _as_torch)
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biufc":
            raise UsageError(f"an input of dtype {value.dtype} is no tensor")
        return torch.from_numpy(value.astype(value.dtype.newbyteorder("="), "C"))
    return value.detach().cpu() if isinstance(value, torch.Tensor) else value
