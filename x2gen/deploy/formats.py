"""Turn the static graph into each format, and run the result."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from x2gen.deploy.capturing import Graph
from x2gen.deploy.messages import (
    AddShortcut,
    Predict,
    Ran,
    RunLite,
    RunOnnx,
    Shortened,
    Supported,
)
from x2gen.errors import ConversionError
from x2gen.files.seals import BLANK_SEAL
from x2gen.harness.process import Ended
from x2gen.harness.values import Array

# How much of the model oneDNN runs, fastest first: the words for it, and the setting.
_ONEDNN = {
    "all": ("with oneDNN", ""),
    "fused": ("with less of oneDNN", 'config.delete_pass("onednn_placement_pass")'),
    "none": ("without oneDNN", "config.disable_onednn()"),
}


@dataclass
class Made:
    files: list[Path]  # the one that holds the graph comes last
    inputs: list[str]
    outputs: list[str]
    ran_in: str = ""  # empty if the result was not run
    error: float | None = None  # the largest, relative to its output's largest element
    notes: list[str] = field(default_factory=list)
    onednn: str | None = None


def as_inference(graph: Graph, python: str) -> Made:
    """With the fastest settings that give right answers."""
    files = [graph.prefix.with_suffix(suffix) for suffix in (".pdiparams", ".json")]
    choices = list(_ONEDNN)[
        graph.may_be_empty :
    ]  # its own kernels take no empty tensor
    # oneDNN costs time for each operator and each new shape, and gains none on one token.
    for onednn in ["none"] if graph.is_step else choices:
        ended = graph.run(Predict, python, onednn)
        fault, error = _judge(graph, ended)
        if not fault:
            break
    else:
        raise _refusal(graph, ended, "Paddle's predictor", fault)
    (ran,) = ended.said(Ran)
    reason = "the README's loop does" if graph.is_step else "it fails otherwise"
    if graph.state and onednn != "none":  # a stream's steps may be as small
        plain = graph.run(Predict, python, "none")
        fault, other = _judge(graph, plain)
        if not fault and plain.said(Ran)[0].seconds * 1.5 < ran.seconds:
            onednn, error, reason = "none", other, "it is slower otherwise"
    error = max(error, _add_shortcut(graph, python, onednn))
    words, setting = _ONEDNN[onednn]
    notes = [f"Add {setting} to the predictor's settings: {reason}"] if setting else []
    ran_in = f"Paddle's predictor {words}"
    return Made(files, ran.inputs, ran.outputs, ran_in, error, notes, onednn)


def _add_shortcut(graph: Graph, python: str, onednn: str) -> float:
    """If both of its ways give right answers. Returns the largest error."""
    file, plain, quick, forced = (
        graph.prefix.with_suffix(f"{kind}.json")
        for kind in ("", ".plain", ".quick", ".forced")
    )
    if not graph.run(AddShortcut, python, str(quick), str(forced)).said(Shortened):
        return 0.0
    file.replace(plain)
    for tried in (forced, quick):
        tried.replace(file)
        fault, error = _judge(graph, graph.run(Predict, python, onednn))
        if fault:
            plain.replace(file)
            return 0.0
    return error


def as_onnx(graph: Graph, python: str) -> Made:
    ended = graph.run(RunOnnx, python)
    if "Due to the unsupported operators" in ended.output:
        (supported,) = ended.said(Supported)
        lacking = [name for name in graph.operators if name not in supported.operators]
        _refuse_operators(graph, "paddle2onnx", [n for n in lacking if "." not in n])
    fault, error = _judge(graph, ended)
    if ended.failure and ended.stage:
        raise ConversionError(f"{ended.stage}: {fault}")
    if fault:
        raise _refusal(graph, ended, "onnxruntime", fault)
    (ran,) = ended.said(Ran)
    files = [graph.prefix.with_suffix(".onnx")]
    return Made(files, ran.inputs, ran.outputs, "onnxruntime", error)


def as_lite(graph: Graph, python: str) -> Made:
    """A file for ARM does not run here. One for x86, from the same graph, stands in."""
    file = graph.prefix.with_suffix(".arm.nb")
    ended = replace(graph, calls=[]).run(RunLite, python, "arm")
    if found := re.search("unsupported ops are:(.*)", ended.output):
        _refuse_operators(graph, "Paddle Lite", re.findall(r"\w+", found[1]))
    if ended.failure or not file.is_file():
        fault = graph.package.fault(ended) or "it wrote no file"
        raise ConversionError(f"Paddle Lite cannot convert the model: {fault}")
    made = Made([file], [*graph.inputs.tensors, *graph.state], graph.outputs)
    ended = graph.run(RunLite, python, "x86", BLANK_SEAL)
    note = "The file is for ARM, so it was not run{}. Check it on the device"
    if ended.failure:
        more = f". Nor could Paddle Lite run the graph on x86: {ended.failure}"
        return replace(made, notes=[note.format(more)])
    for got, want in zip(ended.said(Ran)[0].results, graph.expected):
        got[:] = map(_without_added_axis, got, want.values())
    fault, made.error = _judge(graph, ended)
    if fault:
        raise _refusal(graph, ended, "Paddle Lite on x86", fault)
    more = ": what ran is the same graph, optimised for x86"
    return replace(made, ran_in="Paddle Lite on x86", notes=[note.format(more)])


FORMATS = {"inference": as_inference, "onnx": as_onnx, "lite": as_lite}


def _without_added_axis(got: Array, want: Array) -> Array:
    """Paddle Lite may give a number the shape [1]."""
    is_number = want.data.ndim == 0 and got.data.size == 1
    return Array(got.data.reshape(()), got.dtype) if is_number else got


def _judge(graph: Graph, ended: Ended) -> tuple[str, float]:
    """What is wrong, if anything is, and the largest error."""
    if fault := graph.package.fault(ended):
        return fault, 0.0
    findings = list(graph.findings(ended.said(Ran)[0].results))
    problem = next((found.problem for found in findings if found.problem), "")
    return problem, max((found.relative for found in findings), default=0.0)


def _refusal(graph: Graph, ended: Ended, runtime: str, fault: str) -> ConversionError:
    package = graph.package
    if package.fault(ended):
        named = re.findall(r"(?:pd_op|onednn_op|p2o)\.(\w+)", fault)
        line = next(filter(None, map(graph.operators.get, named)), None)
        return ConversionError(
            f"the exported model does not run in {runtime}: {fault}{package.at(line)}"
        )
    if line := graph.lost_write():
        fault += (
            ". The likely cause is a write, which a static graph does not see in the "
            f"tensors that share its memory: assign to their base{package.at(line)}"
        )
    return ConversionError(f"the exported model mismatches in {runtime}: {fault}")


def _refuse_operators(graph: Graph, tool: str, names: list[str]) -> None:
    if names:
        places = "".join(graph.package.at(graph.operators.get(name)) for name in names)
        raise ConversionError(f"{tool} lacks the operators {', '.join(names)}{places}")
