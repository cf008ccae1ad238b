"""Record each tensor that `model.py` computes, and which others it was made from.

The file is rewritten as it is imported, so this works on edited code too. Layers that
are written elsewhere are watched through hooks.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import paddle

from x2gen.harness.values import leaves, sketch
from x2gen.harness.wire import Say
from x2gen.harness.worker.packages import as_arrays
from x2gen.verify.messages import RecordedLayer, Recording, Step

MAX_STEPS = 8000
_RECORDER = "__recorder__"
_NOT_VALUES = ("shape", "dtype", "ndim", "place")


class Recorder:
    def __init__(self, folder: str, torch_paths: dict[str, str]) -> None:
        self.file, self.torch_paths = str(Path(folder, "model.py")), torch_paths
        self.recording = Recording()
        self.steps, self.layers = self.recording.steps, self.recording.layers
        self.has_backward = False
        self.paths: dict[int, str] = {}
        self.built: dict[int, int] = {}  # the line that made each layer
        self.known: dict[int, int] = {}  # the step that made each tensor
        self.used: list[list[int]] = [[]]  # the steps read by each open expression

    @contextmanager
    def running(self, say: Say) -> Iterator[None]:
        own = SourceFileLoader.source_to_code

        def compiled(loader: Any, source: Any, path: str, **options: Any) -> Any:
            if path == self.file:
                setattr(sys.modules[loader.name], _RECORDER, self)
                tree = _Rewriter().visit(ast.parse(source, path))
                source = ast.fix_missing_locations(tree)
            return own(loader, source, path, **options)

        try:
            with mock.patch.object(SourceFileLoader, "source_to_code", compiled):
                yield
        except Exception:
            self.recording.ends = self.used[-1]  # what the failing expression read
            raise
        finally:
            say(self.recording)

    def start(self, model: Any) -> None:
        for name, layer in model.named_sublayers(include_self=True):
            if name in self.torch_paths:
                path = self.paths[id(layer)] = self.torch_paths[name]
                built = self.built.get(id(layer))
                self.layers[path] = RecordedLayer(type(layer).__name__, built)
                layer.register_forward_pre_hook(self.enter_layer)
                layer.register_forward_post_hook(partial(self.leave_layer, path))

    def record_arguments(self, arguments: Any) -> None:
        """For a backward pass, which ends at them. It records gradients from now on."""
        self.has_backward = True
        for tensor in _tensors(arguments):
            self.record(tensor, [], None, None)

    def finish_call(self, result: Any) -> None:
        self.recording.ends = self.steps_of(result)
        self.used = [[]]

    def enter_layer(self, layer: Any, args: Any) -> None:
        self.used.append(self.steps_of(args))

    def leave_layer(self, path: str, layer: Any, args: Any, result: Any) -> None:
        self.leave(None, result, None, path)
        self.layers[path].outputs += self.steps_of(result)

    def enter(self) -> None:
        self.used.append([])

    def read(self, value: Any) -> Any:
        self.used[-1] += self.steps_of(value)
        return value

    def leave(
        self, entered: None, value: Any, line: int | None, layer: str | None = None
    ) -> Any:
        inputs = self.used.pop()
        if isinstance(value, paddle.nn.Layer) and line:
            self.built.setdefault(id(value), line)
        tensors = _tensors(value)
        if self.paths and len(self.steps) < MAX_STEPS:
            for tensor in tensors:
                self.record(tensor, inputs, line, layer)
        self.used[-1] += self.steps_of(tensors) if tensors else inputs
        return value

    def record(
        self, tensor: Any, inputs: list[int], line: int | None, layer: str | None
    ) -> None:
        array = as_arrays(tensor.dequantise() if _is_quantised(tensor) else tensor)
        values, shape = sketch(array.data), array.data.shape
        if id(tensor) in self.known:
            last = self.steps[self.known[id(tensor)]]
            if last.shape == shape and np.array_equal(last.sketch, values, True):
                return self.follow(tensor, last)
        path, calling_line = self.place()
        self.known[id(tensor)] = len(self.steps)
        path, line = path if layer is None else layer, line or calling_line
        step = Step(path, line, layer is not None, shape, values, sorted(set(inputs)))
        self.steps.append(step)
        self.follow(tensor, step)

    def follow(self, tensor: Any, step: Step) -> None:
        def note(gradient: Any) -> None:
            step.gradient = sketch(as_arrays(gradient).data)

        is_followed = self.has_backward and not getattr(tensor, "stop_gradient", True)
        if is_followed and step.gradient is None:
            step.gradient = 0.0
            tensor.register_hook(note)

    def steps_of(self, value: Any) -> list[int]:
        return [self.known[id(t)] for t in _tensors(value) if id(t) in self.known]

    def place(self) -> tuple[str, int | None]:
        """The layer whose code is running, and the line of model.py."""
        frame: Any = sys._getframe()
        line = None
        while frame := frame.f_back:
            if frame.f_code.co_filename == self.file:
                line = line or frame.f_lineno
                if id(frame.f_locals.get("self")) in self.paths:
                    return self.paths[id(frame.f_locals["self"])], line
        return "", line


def _is_quantised(value: Any) -> bool:
    return type(value).__name__ == "Quantised" and hasattr(value, "levels")


def _tensors(value: Any) -> list[Any]:
    return [
        v for v in leaves(value) if isinstance(v, paddle.Tensor) or _is_quantised(v)
    ]


class _Rewriter(ast.NodeTransformer):
    """`f(x)` becomes `leave(enter(), f(read(x)), line)`."""

    def computed(self, node: Any) -> Any:
        self.generic_visit(node)
        if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
            return node
        return _call(node, "leave", _call(node, "enter"), node, _line(node))

    visit_Call = visit_BinOp = visit_UnaryOp = computed
    visit_Compare = visit_Subscript = computed

    def visit_Name(self, node: Any) -> Any:
        return _call(node, "read", node) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        if node.attr in _NOT_VALUES:
            return node
        return self.visit_Name(self.generic_visit(node))

    def visit_Assign(self, node: Any) -> Any:
        """A write into a tensor makes it a new value."""
        is_update = isinstance(node, ast.AugAssign)
        target = base = node.target if is_update else node.targets[0]
        while isinstance(base, ast.Subscript):
            base = base.value
        if (base is target and not is_update) or isinstance(base, ast.Call):
            return self.generic_visit(node)
        written = ast.parse(ast.unparse(base), mode="eval").body
        for part in ast.walk(written):
            ast.copy_location(part, node)
        before = [_call(node, "enter"), _call(node, "read", written)]
        after = _call(node, "leave", ast.Constant(None), written, _line(node))
        return [*map(ast.Expr, before), self.generic_visit(node), ast.Expr(after)]

    visit_AugAssign = visit_Assign

    def untouched(self, node: Any) -> Any:
        return node

    visit_arguments = visit_MatchValue = visit_MatchClass = untouched

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        node.value = node.value and self.visit(node.value)
        return node


def _line(node: Any) -> ast.expr:
    return ast.Constant(node.lineno)


def _call(at: ast.AST, method: str, *args: ast.expr) -> ast.expr:
    function = ast.Attribute(ast.Name(_RECORDER, ast.Load()), method, ast.Load())
    return ast.copy_location(ast.Call(function, list(args), []), at)
