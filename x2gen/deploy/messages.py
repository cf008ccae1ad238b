"""The jobs that an export gives to workers, and what those say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from x2gen.deploy.inputs import Inputs
from x2gen.harness.values import Array
from x2gen.harness.wire import Job, Message

Tensors = dict[str, Array]


@dataclass
class Capture(Job):
    task = "x2gen.deploy.worker.capture"
    not_static = "the model cannot be made static"
    tools: ClassVar[tuple[str, ...]] = ()  # that later steps will import
    checks_shapes = True  # since the runtime does not
    prefix: str
    specs: Sequence[str]


class CaptureForOnnx(Capture):
    tools = "paddle2onnx", "onnxruntime"
    checks_shapes = False


class CaptureForLite(Capture):
    task = "x2gen.deploy.worker.lite_graph"
    not_static = f"{Capture.not_static} in the older format of Paddle Lite"
    environment = {"FLAGS_enable_pir_api": "0"}
    checks_shapes = False


@dataclass
class Captured(Message):
    inputs: Inputs
    calls: list[Tensors]
    expected: list[Tensors]  # what dygraph gives for each, by its place in the result
    operators: dict[str, int]  # the first line of model.py that makes each
    dtype: str  # the model's own
    is_random: bool
    is_training: bool


@dataclass
class FindLostWrite(Job):
    task = "x2gen.deploy.worker.views"
    arguments: dict[str, Any]
    inputs: Tensors


@dataclass
class LostWrite(Message):
    line: int


@dataclass
class RunGraph(Job):
    prefix: str
    calls: list[Tensors]


@dataclass
class Predict(RunGraph):
    task = "x2gen.deploy.worker.predictor"
    onednn: str


@dataclass
class AddShortcut(RunGraph):
    task = "x2gen.deploy.worker.shortcut"
    file: str
    forced: str  # a copy that never takes the shortcut


class Shortened(Message):
    pass


class RunOnnx(RunGraph):
    task = "x2gen.deploy.worker.to_onnx"


@dataclass
class RunLite(RunGraph):
    task = "x2gen.deploy.worker.to_lite"
    target: str = ""  # without one, it only checks the tools
    output_count: int = 0
    seal: str = ""


@dataclass
class Supported(Message):
    operators: set[str]


@dataclass
class Ran(Message):
    inputs: list[str]  # as the runtime names them
    outputs: list[str]
    results: list[list[Array]]  # for each call
