"""Match what the user gives to a method's arguments."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from x2gen.errors import UsageError
from x2gen.harness.slots import Slot, expected, find_slot, required, with_specs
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
    found = {} if inputs is None else _by_name(read_tensors(inputs), types)
    values = {find_slot(name, types)[0]: value for name, value in found.items()}
    return with_specs(values, specs, types)


def read_tensors(inputs: Any) -> Any:
    """Given inputs, or those in the file that they name, with tensors for arrays."""
    if isinstance(inputs, str | os.PathLike):
        inputs = read_inputs(Path(inputs))
    return mapped(inputs, _as_torch)


def _by_name(inputs: Any, types: dict[str, Type]) -> dict[Any, Any]:
    """A container holds the arguments, unless it fits the first one itself."""
    kinds = [required(type_).kind for type_ in types.values()] or ["none"]
    if isinstance(inputs, dict):
        names = {str(key).split(".")[0] for key in inputs}
        if kinds[0] != "dict" or names <= types.keys():
            return inputs
    is_sequence = isinstance(inputs, tuple | list)
    is_first = is_sequence and kinds[0] in ("list", "tuple")
    if not is_sequence or (is_first and not isinstance([*inputs, 0][0], tuple | list)):
        inputs = [inputs]
    if len(inputs) > len(types):
        raise UsageError(f"too many inputs: {expected(types)}")
    return dict(zip(types, inputs))


def _as_torch(value: Any) -> Any:
    if isinstance(value, Mapping):  # such as a tokenizer's result
        return mapped(dict(value), _as_torch)
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biufc":
            raise UsageError(f"an input of dtype {value.dtype} is no tensor")
        return torch.from_numpy(value.astype(value.dtype.newbyteorder("="), "C"))
    return value.detach().cpu() if isinstance(value, torch.Tensor) else value
