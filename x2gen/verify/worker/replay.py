"""The task that makes the same calls on a package as were made in PyTorch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any
from unittest import mock

import paddle
import safetensors  # noqa: F401, since packages need it

from x2gen.harness.wire import Say
from x2gen.harness.worker import packages
from x2gen.verify.messages import FILLER, Replay, Returned
from x2gen.verify.worker.recording import Recorder
from x2gen.verify.worker.ties import Ties


def run(job: Replay, say: Say) -> None:
    packages.start(say, job.device)
    recorder = None if job.layers is None else Recorder(job.package, job.layers)
    with _tamed(), recorder.running(say) if recorder else nullcontext():
        package = packages.import_package(job.package)
        if job.ties:
            Ties(job.ties).follow(package)
        model = package.load()
        if recorder:
            recorder.start(model)
        for call in job.calls:
            args, keywords = packages.as_tensors((call.args, call.keywords))
            function = getattr(model, call.attribute)
            with paddle.no_grad():
                result = function(*args.values(), **keywords)
            if recorder:
                recorder.finish_call([result, args, keywords])
            else:
                say(Returned(*packages.as_arrays((result, args | keywords))))


@contextmanager
def _tamed() -> Iterator[None]:
    """Fill uninitialised memory, and keep what the model prints out of messages."""

    def filling(make: Any) -> Any:
        return lambda *args, **options: paddle.full_like(make(*args, **options), FILLER)

    makers = {"empty": filling(paddle.empty), "empty_like": filling(paddle.empty_like)}
    with mock.patch.multiple(paddle, **makers), redirect_stdout(None):
        yield
