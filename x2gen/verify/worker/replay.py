"""The task that makes the same calls on a package as were made in PyTorch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from typing import Any
from unittest import mock

import paddle
import safetensors  # noqa: F401, since packages need it

from x2gen.harness.wire import Attempt, Say
from x2gen.harness.worker import packages
from x2gen.verify.messages import FILLER, Autograd, ModelCall, Replay, Returned
from x2gen.verify.worker.backward import backward, copied, gradient_of, tracked
from x2gen.verify.worker.mapping import mapping_weights
from x2gen.verify.worker.recording import Recorder
from x2gen.verify.worker.ties import Ties


def run(job: Replay, say: Say) -> None:
    packages.start(say, job.device)
    recorder = None if job.layers is None else Recorder(job.package, job.layers)
    with _tamed(), recorder.running(say) if recorder else nullcontext():
        package = packages.import_package(job.package)
        if job.ties:
            Ties(job.ties).follow(package)
        with mapping_weights():
            model = package.load()
        if recorder:
            recorder.start(model)
        for call in job.calls:
            returned = _called(model, call.mapped(packages.as_tensors), recorder, say)
            if not recorder:
                say(returned)


def _called(
    model: Any, call: ModelCall, recorder: Recorder | None, say: Say
) -> Returned:
    given = call
    if call.autograd is Autograd.FROM_INPUTS:
        given = call.mapped(tracked).mapped(copied)
    if recorder and call.mixture:
        recorder.record_arguments([given.args, given.keywords])
    with paddle.set_grad_enabled(call.autograd is not Autograd.OFF):
        result = getattr(model, call.attribute)(*given.args.values(), **given.keywords)
        if recorder:
            recorder.finish_call([result, given.args, given.keywords])
        value, after = packages.as_arrays((result, given.args | given.keywords))
        if not call.mixture:
            return Returned(value, after, {})
        say(Attempt("in backward"))
        backward(result, call.mixture)
    sources = {(True, place): leaf for place, leaf in call.leaves()}
    sources |= {(False, key): weight for key, weight in model.state_dict().items()}
    gradients = {
        key: g for key, source in sources.items() if (g := gradient_of(source))
    }
    return Returned(value, after, gradients)


@contextmanager
def _tamed() -> Iterator[None]:
    """Fill uninitialised memory, and keep what the model prints out of messages."""

    def filling(make: Any) -> Any:
        return lambda *args, **options: paddle.full_like(make(*args, **options), FILLER)

    makers = {"empty": filling(paddle.empty), "empty_like": filling(paddle.empty_like)}
    with mock.patch.multiple(paddle, **makers), redirect_stdout(None):
        yield
