"""Compare a package's weights with the file's. Inputs reach only some of them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch

from x2gen.harness.comparison import Tolerance, compare
from x2gen.harness.values import Array
from x2gen.ir.program import Program
from x2gen.ir.weights import Weight
from x2gen.verify.reference import as_arrays
from x2gen.writer.weights import TRANSPOSE


def differing_weights(
    program: Program, file: Path, entries: dict[str, Any], tolerance: Tolerance
) -> Iterator[tuple[str, str]]:
    """The module and the problem of each. `entries` are the manifest's."""
    stored = safetensors.torch.load_file(file) if file.is_file() else {}
    for module in program.root.walk():
        for name, weight in (module.attributes | module.weights).items():
            key = ".".join([*module.path, name])
            entry = entries.get(key, {})
            if isinstance(weight, Weight) and entry.get("stored_as") in stored:
                ours = as_arrays(stored[entry["stored_as"]])
                if entry["transform"] == TRANSPOSE:
                    ours.data = ours.data.T
                if "complex" in weight.dtype:
                    ours = Array(ours.data @ np.array([1, 1j]), weight.dtype)
                theirs = Array(weight.values, weight.dtype)
                for found in compare(ours, theirs, tolerance, f"the weight {key}"):
                    if found.problem:
                        yield ".".join(module.path), found.problem
