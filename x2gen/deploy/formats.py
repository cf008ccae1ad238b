"""Turn the static graph into each format, and run the result."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from x2gen.deploy.capturing import Graph
from x2gen.deploy.messages import (
    Lighten,
    Predict,
    Quicken,
    Ran,
    Rewritten,
    RunGraph,
    RunLite,
    RunOnnx,
    Supported,
    WithoutLoops,
)
from x2gen.errors import ConversionError
from x2gen.files.seals import BLANK_SEAL
from x2gen.harness.process import Ended
from x2gen.harness.values import Array
from x2gen.predictor_passes import KEEP_MEMORY

# How much of the model oneDNN runs, fastest first: the words for it, and the setting.
_ONEDNN = {
    "all": ("with oneDNN", ""),
    "fused": ("with less of oneDNN", 'config.delete_pass("onednn_placement_pass")'),
    "none": ("without oneDNN", "config.disable_onednn()"),
}
_NO_TELLING = (
    "no input could tell whether it is right: give real ones with --inputs, or a "
    "narrower range"
)


@dataclass
class Made:
    files: list[Path]  # the one that holds the graph comes last
    inputs: list[str]
    outputs: list[str]
    ran_in: str = ""  # empty if the result was not run
    error: float | None = None  # the largest, relative to its output's largest element
    notes: list[str] = field(default_factory=list)
    onednn: str | None = None
    keeps_memory: bool = False  # whether it was checked with KEEP_MEMORY too


def as_inference(graph: Graph, python: str) -> Made:
    """With the fastest settings that give right answers."""
    files = [graph.prefix.with_suffix(suffix) for suffix in (".pdiparams", ".json")]
    choices = list(_ONEDNN)[graph.limits_onednn :]
    # oneDNN costs time for each operator and each new shape, and gains none on one token.
    for onednn in ["none"] if graph.is_step else choices:
        ended, fault, error = _check(graph, Predict, python, onednn)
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
    words, setting = _ONEDNN[onednn]
    made = Made(files, ran.inputs, ran.outputs, f"Paddle's predictor {words}", error)
    made.onednn = onednn
    if setting:
        made.notes += [f"Add {setting} to the predictor's settings: {reason}"]
    (_lighten if onednn == "none" else _quicken)(graph, python, made)
    return made


def _quicken(graph: Graph, python: str, made: Made) -> None:
    quick, forced = map(graph.prefix.with_suffix, (".quick.json", ".forced.json"))
    ended = graph.run(Quicken, python, made.onednn, str(quick), str(forced))
    if ended.said(Rewritten):
        _take_if_right(graph, python, made, forced, quick)


def _lighten(graph: Graph, python: str, made: Made) -> None:
    light = graph.prefix.with_suffix(".light.json")
    ended = graph.run(Lighten, python, str(light), graph.is_step)
    if ended.said(Rewritten) and not ended.failure:
        _take_if_right(graph, python, made, light)
    # A loop's rounds share memory, so each needs its own.
    if graph.state and ended.said(WithoutLoops):
        if not _judge(graph, graph.run(Predict, python, "none", True))[0]:
            made.keeps_memory = True
            made.notes += [
                f"For quicker calls, run paddle.set_flags({KEEP_MEMORY}) first. The "
                "predictor then keeps its memory"
            ]


def _take_if_right(graph: Graph, python: str, made: Made, *tried: Path) -> None:
    """The last becomes the graph, if all of them give right answers."""
    file, plain = map(graph.prefix.with_suffix, (".json", ".plain.json"))
    file.replace(plain)
    for other in tried:
        other.replace(file)
        _, fault, error = _check(graph, Predict, python, made.onednn)
        if fault:
            plain.replace(file)
            cause = _NO_TELLING if graph.set_aside else "it failed the check"
            made.notes += [f"A quicker graph was left out, since {cause}"]
            return
    made.error = max(made.error or 0.0, error)


def as_onnx(graph: Graph, python: str) -> Made:
    ended, fault, error = _check(graph, RunOnnx, python)
    if "Due to the unsupported operators" in ended.output:
        (supported,) = ended.said(Supported)
        lacking = [name for name in graph.operators if name not in supported.operators]
        _refuse_operators(graph, "paddle2onnx", [n for n in lacking if "." not in n])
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


def _check(
    graph: Graph, kind: type[RunGraph], python: str, *more: Any
) -> tuple[Ended, str, float]:
    """Run and judge it. At each size, some input must tell whether it is right."""
    while True:
        graph.set_aside = ()
        ended = graph.run(kind, python, *more)
        fault, error = _judge(graph, ended)
        mismatches = fault and not graph.package.fault(ended)
        if not (mismatches and graph.set_aside_unstable(ended.said(Ran)[0].results)):
            return ended, fault, error
        if not (call := graph.unchecked()):
            return ended, *_judge(graph, ended)
        if not graph.draw_like(call):
            return ended, fault, error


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
    elif graph.set_aside:
        fault += (
            ". The model amplifies rounding at these inputs: with its weights off in "
            "their last bits, dygraph fails the check too. Give other inputs with "
            "--inputs, or a range, as in --input '3x64x64:float32:0..1'"
        )
    return ConversionError(f"the exported model mismatches in {runtime}: {fault}")


def _refuse_operators(graph: Graph, tool: str, names: list[str]) -> None:
    if names:
        places = "".join(graph.package.at(graph.operators.get(name)) for name in names)
        raise ConversionError(f"{tool} lacks the operators {', '.join(names)}{places}")
