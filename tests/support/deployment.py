"""Run `x2gen export`, with its steps in this process unless a test needs real ones."""

import importlib
import io
import json
from contextlib import nullcontext, redirect_stderr
from unittest import mock

import paddle
import torch

from support.command_line import x2gen
from support.conversions import assert_same, convert_file, save, to_paddle
from x2gen.deploy import package
from x2gen.deploy.worker.predictor import create_predictor
from x2gen.verify.process import Ended


def _run_here(task, job, python, seconds):
    messages = []
    with redirect_stderr(io.StringIO()):
        importlib.import_module(f"x2gen.{task}").run(job, messages.append)
    return Ended(messages)


def packaged(source, example=None):
    return convert_file(save(source, example))


def prefix_of(converted):
    return converted.path.with_name("deployed") / "model"


def export(converted, *specs, flags=(), status=0, real_worker=False):
    """Returns what `--json` prints."""
    inputs = [f"--input={spec}" for spec in specs]
    args = "export", converted.folder, "-o", prefix_of(converted), *inputs, *flags
    here = mock.patch.object(package, "run_worker", _run_here)
    with nullcontext() if real_worker else here:
        result = x2gen(*args, "--json", status=status)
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
