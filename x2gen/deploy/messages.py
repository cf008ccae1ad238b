"""The jobs that an export gives to workers, and what those say."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from x2gen.deploy.inputs import NEW, InputRequest, Inputs
from x2gen.harness.spec import TensorSpec
from x2gen.harness.values import Array
from x2gen.harness.wire import Job, Message

Tensors = dict[str, Array]
Loading = dict[str, Any]  # the keyword arguments for the package's `load`


@dataclass
class Capture(Job):
    task = "x2gen.deploy.worker.capture"
    not_static = "the model cannot be made static"
    tools: ClassVar[tuple[str, ...]] = ()  # that later steps will import
    checks_shapes = True  # since the runtime does not
    has_onednn = True
    prefix: str
    signature: InputRequest
    loading: Loading


class CaptureForOnnx(Capture):
    tools = "paddle2onnx", "onnxruntime"
    checks_shapes = has_onednn = False


class CaptureForLite(Capture):
    task = "x2gen.deploy.worker.lite_graph"
    not_static = f"{Capture.not_static} in the older format of Paddle Lite"
    checks_shapes = has_onednn = False

    @staticmethod
    def environment() -> dict[str, str]:
        return {"FLAGS_enable_pir_api": "0"}


@dataclass
class Captured(Message):
    inputs: Inputs
    calls: list[Tensors]  # one that lacks the state goes on from the one before
    expected: list[Tensors]  # what dygraph gives for each, by its place in the result
    outputs: list[str]
    state: dict[str, TensorSpec]
    initial: Tensors
    dead_ends: list[int]  # the lines of branches that only the package can take
    fixed_lines: list[int]  # those of branches that hold one arm alone
    settled_lines: list[int]  # those that check what a first call would store
    limits_onednn: bool  # whether its placement pass is known to fail
    operators: dict[str, int]  # the first line of model.py that makes each
    dtype: str  # the model's own
    is_random: bool
    is_training: bool


@dataclass
class FindLostWrite(Job):
    task = "x2gen.deploy.worker.views"
    inputs: Inputs
    call: Tensors
    loading: Loading


@dataclass
class CallPackage(FindLostWrite):
    task = "x2gen.deploy.worker.rounding"
    nudge: int  # the way in which its weights are off in their last bits: 1, -1 or 0


@dataclass
class Called(Message):
    results: Tensors


@dataclass
class LostWrite(Message):
    line: int


@dataclass
class RunGraph(Job):
    prefix: str
    calls: list[Tensors]
    outputs: list[str]

    def answers(
        self, names: list[str], run: Callable[[list[Array]], list[Array]]
    ) -> list[list[Array]]:
        """`run` gets the inputs with these names. State comes from the call before."""
        results: list[list[Array]] = [[]]
        for call in self.calls:
            last = dict(zip(self.outputs, results[-1]))
            results.append(run([call.get(n) or last[NEW + n] for n in names]))
        return results[1:]


@dataclass
class Predict(RunGraph):
    task = "x2gen.deploy.worker.predictor"
    onednn: str
    keeps_memory: bool = False


@dataclass
class Quicken(RunGraph):
    task = "x2gen.deploy.worker.quickening"
    onednn: str
    file: str
    forced: str  # a copy that never takes a quick way


@dataclass
class Lighten(RunGraph):
    task = "x2gen.deploy.worker.lightening"
    file: str
    is_step: bool


class Rewritten(Message):
    pass


class WithoutLoops(Message):
    pass


class RunOnnx(RunGraph):
    task = "x2gen.deploy.worker.to_onnx"


@dataclass
class RunLite(RunGraph):
    task = "x2gen.deploy.worker.to_lite"
    target: str = ""  # without one, it only checks the tools
    seal: str = ""


@dataclass
class Supported(Message):
    operators: set[str]


@dataclass
class Ran(Message):
    inputs: list[str]  # as the runtime names them
    outputs: list[str]
    results: list[list[Array]]  # for each call
    seconds: float = 0.0  # of the quickest
