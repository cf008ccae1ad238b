"""Run `x2gen export`, with its steps in this process unless a test needs real ones."""

import json
from collections import Counter
from importlib.util import find_spec

import onnxruntime
import paddle
import pytest
import torch

from support.command_line import x2gen
from support.conversions import assert_same, convert_file, save, to_paddle
from x2gen.deploy.worker.operators import all_operators, edited, kind_of
from x2gen.deploy.worker.predictor import create_predictor

FORMATS = "inference", "onnx"


def packaged(source, example=None):
    return convert_file(save(source, example))


def prefix_of(converted):
    return converted.path.with_name("deployed") / "model"


def operators_of(converted):
    file = f"{prefix_of(converted)}.json"
    with edited(file, file) as block:
        return Counter(map(kind_of, all_operators(block)))


def export(converted, *specs, flags=(), status=0, real_worker=False):
    """Returns what `--json` prints."""
    if "onnx" in flags and not find_spec("paddle2onnx"):
        pytest.skip("paddle2onnx has no wheel for this Python")
    inputs = [f"--input={spec}" for spec in specs]
    args = "export", converted.folder, "-o", prefix_of(converted), *inputs, *flags
    result = x2gen(*args, "--json", status=status, real_worker=real_worker)
    return result.stderr if status == 2 else json.loads(result.stdout)


def refusal(converted, *specs, **options):
    error = export(converted, *specs, status=1, **options)["error"]
    assert not prefix_of(converted).parent.exists()
    return error


def predicts_as_torch(converted, *calls, onednn="all"):
    predictor = create_predictor(prefix_of(converted), onednn)
    for call in calls:
        with torch.no_grad():
            want = paddle.utils.flatten(converted.reference(*call))
        assert_same(predictor.run(paddle.utils.flatten(to_paddle(call))), want)


def by_names(prefix, report):
    """A function from arrays by name to arrays by name."""
    inputs, outputs = report["inputs"], report["outputs"]
    if report["format"] == "onnx":
        session = onnxruntime.InferenceSession(f"{prefix}.onnx")
        return lambda **given: dict(zip(outputs, session.run(list(outputs), given)))
    predictor = create_predictor(prefix, report["onednn"])

    def run(**given):
        results = predictor.run([paddle.to_tensor(given[name]) for name in inputs])
        return dict(zip(predictor.get_output_names(), (x.numpy() for x in results)))

    return run


def served(converted, *specs, format_="inference", flags=()):
    """Export it. Returns a function of PyTorch's tensors, which gives Paddle's."""
    report = export(converted, *specs, flags=("--format", format_, *flags))
    run = by_names(prefix_of(converted), report)

    def in_order(*inputs):
        arrays = dict(zip(report["inputs"], (x.numpy() for x in inputs), strict=True))
        return list(map(paddle.to_tensor, run(**arrays).values()))

    return in_order
