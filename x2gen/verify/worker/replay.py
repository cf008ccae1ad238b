"""The task that makes the same calls on a package as were made in PyTorch."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any


def run(job: dict[str, Any], say: Callable[[dict[str, Any]], None]) -> None:
    """With `job["layers"]`, the values inside the model are recorded too."""
    try:
        import paddle
        import safetensors  # noqa: F401, since packages need it

        from . import packages
        from .recording import Recorder
        from .ties import Ties

        packages.start(job["device"])
    except Exception as error:
        say({"unavailable": f"{type(error).__name__}: {' '.join(str(error).split())}"})
        return
    say({"paddle": paddle.__version__})
    folder = job["package"]
    recorder = Recorder(folder) if "layers" in job else None
    try:
        with recorder.instrumenting() if recorder else nullcontext():
            package = packages.import_package(folder)
        if job["ties"]:
            Ties(*job["ties"]).follow(package)
        model = package.load()
        if recorder:
            recorder.start(model, job["layers"])
        for method, args, keywords in job["calls"]:
            args, keywords = packages.as_tensors((args, keywords))
            function = model if method == "forward" else getattr(model, method)
            with paddle.no_grad():
                result = function(*args.values(), **keywords)
            if recorder:
                recorder.finish_call([result, args, keywords])
            else:
                say({"result": packages.as_arrays((result, args | keywords))})
    except Exception as error:  # the package may have been edited in any way
        say({"raised": packages.failure(error, folder)})
        if recorder:
            recorder.finish_call(None)
    if recorder:
        say({"recording": recorder.recording})
