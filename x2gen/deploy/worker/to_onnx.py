"""The task that converts a saved graph with paddle2onnx, and runs it in onnxruntime."""

from __future__ import annotations

from pathlib import Path

import onnxruntime
import paddle2onnx
from paddle.base.core import _get_phi_kernel_name
from paddle2onnx import paddle2onnx_cpp2py_export as native

from x2gen.deploy.messages import Ran, RunOnnx, Supported
from x2gen.harness.values import Array
from x2gen.harness.wire import Attempt, Say

# The first with an operator for layer normalisation.
OPSET = 17


def _supported_operators() -> set[str]:
    """paddle2onnx aborts without naming what it lacks. Its list has some older names."""
    names = {*native.get_all_supported_operators_pir(), "data", "if", "while"}
    names.update([_get_phi_kernel_name(name) for name in names])
    return names | {f"{name}_" for name in names}


def run(job: RunOnnx, say: Say) -> None:
    prefix = job.prefix
    outside = Path(f"{prefix}.outside")
    say(Attempt("paddle2onnx cannot convert the model"))
    say(Supported(_supported_operators()))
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
    say(Attempt(""))
    session = onnxruntime.InferenceSession(
        f"{prefix}.onnx", providers=["CPUExecutionProvider"]
    )
    names = [entry.name for entry in session.get_inputs()]

    def answer(given: list[Array]) -> list[Array]:
        outputs = session.run(None, {n: x.data for n, x in zip(names, given)})
        return list(map(Array.of, outputs))

    results = job.answers(names, answer)
    say(Ran(names, [entry.name for entry in session.get_outputs()], results))
