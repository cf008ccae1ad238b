"""Run a live module itself, in eager mode."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from x2gen.capture import nests
from x2gen.capture.examples import Example, Live
from x2gen.capture.signatures import Parameters
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_named
from x2gen.errors import ConversionError
from x2gen.harness.values import mapped
from x2gen.ir.program import Program
from x2gen.ir.source import Source, is_inside_torch
from x2gen.parser.borrowing import Loan, keeping_random_state
from x2gen.parser.exported.modules import Tree
from x2gen.verify.messages import FILLER, ModelCall
from x2gen.verify.reference import ARGUMENT, Outcome, Reference, Watcher

_OWN = str(Path(__file__).parent)


class LiveReference(Reference):
    """The module runs on copies of all that it holds, until `close`."""

    def __init__(self, source: Live) -> None:
        self.module, self.methods, self.loan = source.module, source.methods, Loan()
        if any(map(torch.nn.parameter.is_lazy, self.module.parameters())):
            raise ConversionError(
                "the module has lazy layers that have no weights yet: call it once, "
                "and convert it again"
            )
        super().__init__(Program(Tree.of_module(self.module).root))

    def reload(self, watcher: Watcher | None = None) -> None:
        self.close()
        self.loan = Loan()
        self.loan.enter_context(keeping_random_state())
        self.loan.borrow(self.module)
        if not all(x.is_cpu for x in self.module.parameters()):
            self.module.cpu()
        self.watcher, self.mode = watcher, _Eager(watcher)
        for path, part in self.module.named_modules() if watcher else ():
            if path and not isinstance(part, torch.jit.ScriptModule):
                enter = partial(self.mode.enter_module, path)
                part.register_forward_pre_hook(enter, with_kwargs=True)
                part.register_forward_hook(self.mode.leave_module, always_call=True)

    def close(self) -> None:
        self.loan.close()

    def parameters(self, method: str) -> Parameters:
        example = self.methods[method]
        return Parameters(example.signature(self.module, method), example)

    def calls(self) -> Iterator[ModelCall]:
        for method in self.methods:
            parameters = self.parameters(method)
            for named in parameters.calls:
                plain = nests.map_tensors(
                    nests.plain(named), lambda x: x.detach().cpu()
                )
                args, keywords = parameters.split(plain)
                names = (name for name in named if name not in parameters.keywords)
                yield ModelCall(method, dict(zip(names, args)), keywords)

    def invoke(self, call: ModelCall, outcome: Outcome) -> Any:
        example = self.methods.get(call.method)
        own = self.parameters(call.method).fullest if example else {}

        def as_given(name: str, value: Any) -> Any:
            """In the example's own classes."""
            tensors = nests.tensors(value)
            fits = tensors and len(tensors) == len(nests.tensors(own.get(name)))
            return nests.with_tensors(own[name], tensors) if fits else value

        args = [as_given(*item) for item in call.args.items()]
        keywords = {name: as_given(name, x) for name, x in call.keywords.items()}
        function = (example or Example()).bound_to(self.module, call.method)
        with self.mode:
            result = nests.plain(function(*args, **keywords))
        return mapped(result, lambda x: x.item() if isinstance(x, np.generic) else x)

    def script_code(self, path: str) -> str:
        try:
            return inspect.getsource(type(self.module.get_submodule(path)))
        except (OSError, TypeError, AttributeError):
            return ""


class _Eager(TorchFunctionMode):
    """Sees each call of torch. Under it, attention also leaves its fused path, which
    is taken only without gradients and gives other values where the input is padded."""

    def __init__(self, watcher: Watcher | None) -> None:
        super().__init__()
        self.watcher, self.paths = watcher, [""]

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), keywords: Any = None
    ) -> Any:
        result = function(*args, **keywords or {})
        name = getattr(function, "__name__", "")
        if record_named(f"aten::{name}").has(Tag.UNINITIALISED):
            result.detach().fill_(FILLER)
        if self.watcher:
            value = args[0] if name == "__setitem__" else result
            if nests.tensors(value):
                self.watcher(self.paths[-1], _place(), value)
        return result

    def enter_module(self, path: str, module: Any, args: Any, keywords: Any) -> None:
        self.paths.append(path)
        with self.unseen() as watcher:
            watcher(path, ARGUMENT, nests.tensors([args, keywords]))

    def leave_module(self, *_: Any) -> None:
        self.paths.pop()

    @contextmanager
    def unseen(self) -> Iterator[Any]:
        watcher, self.watcher = self.watcher, None
        try:
            yield watcher
        finally:
            self.watcher = watcher


def _place() -> Source:
    """The user's own line, which says more than one of torch's."""
    frame: Any = sys._getframe()
    while frame.f_back and (
        is_inside_torch(file := frame.f_code.co_filename) or file.startswith(_OWN)
    ):
        frame = frame.f_back
    return Source(f"{frame.f_code.co_filename}({frame.f_lineno}): \n")
