"""The task that converts a saved graph with paddle2onnx, and runs it in onnxruntime."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ...verify.worker.wire import Array
from . import Job, Say

# The first with an operator for layer normalisation.
OPSET = 17


def _supported_operators() -> set[str]:
    """paddle2onnx aborts without naming what it lacks. Its list has some older names."""
    from paddle.base.core import _get_phi_kernel_name
    from paddle2onnx import paddle2onnx_cpp2py_export as native

    names = {*native.get_all_supported_operators_pir(), "data", "if", "while"}
    names.update([_get_phi_kernel_name(name) for name in names])
    return names | {f"{name}_" for name in names}


def run(job: Job, say: Say) -> None:
    import onnxruntime
    import paddle2onnx

    prefix = job["prefix"]
    outside = Path(f"{prefix}.outside")
    try:
        say({"supported": _supported_operators()})
        paddle2onnx.export(
            f"{prefix}.json",
            f"{prefix}.pdiparams",
            f"{prefix}.onnx",
            opset_version=OPSET,
            external_file=str(outside),
            # The default installs packages from the network.
            optimize_tool="None",
        )
        if outside.exists():
            raise ValueError("the weights are over the 2 GB that an ONNX file holds")
        say({"stage": "running"})
        session = onnxruntime.InferenceSession(
            f"{prefix}.onnx", providers=["CPUExecutionProvider"]
        )
        names = [entry.name for entry in session.get_inputs()]
        say({"names": (names, [entry.name for entry in session.get_outputs()])})
        for inputs in job["calls"]:
            outputs = session.run(None, {name: inputs[name].data for name in names})
            say({"outputs": [Array(a, a.dtype.name) for a in map(np.asarray, outputs)]})
    except Exception as error:  # both tools have errors of their own
        text = " ".join(str(error).split())[:400]
        say({"raised": {"error": f"{type(error).__name__}: {text}", "line": None}})
