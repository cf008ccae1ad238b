"""The task that finds a write which dygraph sees and a static graph does not."""

from __future__ import annotations

import ast
import sys
from pathlib import Path
from types import FrameType
from typing import Any

import paddle

from x2gen.deploy.messages import FindLostWrite, LostWrite
from x2gen.deploy.worker.dygraph import called
from x2gen.deploy.worker.flat import Flat
from x2gen.harness.values import leaves
from x2gen.harness.wire import Say
from x2gen.harness.worker import packages


def run(job: FindLostWrite, say: Say) -> None:
    packages.start(say)
    model = packages.import_package(job.package).load(**job.loading).eval()
    watch = _Watch(Path(job.package, "model.py"))
    earlier = sys.gettrace()
    sys.settrace(watch.trace)
    try:
        called(Flat(job.inputs), model, job.call)
    finally:
        sys.settrace(earlier)
    if watch.lines:
        say(LostWrite(watch.lines[0]))


class _Watch:
    """A graph sees `y[...] = v` in `y` alone. Any other tensor that changes, it misses."""

    def __init__(self, model: Path) -> None:
        self.file = str(model)
        self.assigned = {
            line: target.value.id
            for node in ast.walk(ast.parse(model.read_bytes()))
            if isinstance(node, ast.Assign)
            for target in node.targets
            if isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name)
            for line in range(node.lineno, (node.end_lineno or 0) + 1)
        }
        self.last: dict[FrameType, tuple[int, list[tuple[paddle.Tensor, int]]]] = {}
        self.lines: list[int] = []

    def trace(self, frame: FrameType, event: str, _: Any) -> Any:
        if frame.f_code.co_filename != self.file:
            return None
        line, versions = self.last.pop(frame, (0, []))
        base = frame.f_locals.get(self.assigned.get(line, ""))
        if any(t.inplace_version != v and t is not base for t, v in versions):
            self.lines.append(line)
        if event != "return":
            held = (t for t in leaves(dict(frame.f_locals)) if paddle.is_tensor(t))
            self.last[frame] = frame.f_lineno, [(t, t.inplace_version) for t in held]
        return self.trace
