"""Learn what the source calls each value, from its Python frames during export.

Export keeps one line of each `forward`, and nothing of other functions. Whenever it
records an operator, we look at the variables of the frames that ran since the last.
"""

from __future__ import annotations

import enum
import inspect
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count
from linecache import getline
from operator import getitem
from pathlib import Path
from types import CodeType, FrameType
from typing import Any
from unittest.mock import patch

import torch
from torch.fx.experimental.proxy_tensor import _ModuleStackTracer, get_proxy_slot

from x2gen.capture.measures import measured_sizes
from x2gen.ir.graph import TRAINING
from x2gen.ir.source import Binding, Inlined, is_inside_torch
from x2gen.parser.exported.modules import graphs
from x2gen.parser.exported.variables import NAMING, Naming

_SEEN = "x2gen_seen"
_TORCH_LAYERS = re.compile(r"/nn/modules/(?!module\.)\w+\.py$")
_TORCH_CALLS = re.compile(
    r"/(module|_symbolic_trace|_contextlib|autocast_mode|checkpoint|function)\.py$"
)
_OWN = f"{Path(__file__).parents[1]}{os.sep}"
_MOST_ITEMS = 256  # of a container that is searched for tensors


class _Part(enum.Enum):
    """What a function is to the model."""

    SOURCE = enum.auto()
    PASSAGE = enum.auto()  # it only passes a call on, as a decorator does
    OPERATOR = enum.auto()  # torch's, on the way to recording a node


@dataclass(eq=False)
class _Call:
    """One call of a module."""

    base: FrameType | None  # ours, which makes the call
    key: str | None = None  # in `nn_module_stack`; None for the outermost
    runs: list[_Run] = field(default_factory=list)
    returned: list[Any] = field(default_factory=list)
    numbers: dict[str, float] = field(default_factory=dict)
    keys: dict[_Seen, str] = field(default_factory=dict)  # in a dict of its method


@dataclass(eq=False)
class _Run:
    """One run of a Python function."""

    frame: FrameType | None
    call: _Call
    inlined: Inlined | None  # None for the module's own method
    bindings: dict[Any, Binding] = field(default_factory=dict)
    sizes: dict[str, torch.SymInt] = field(default_factory=dict)
    held: dict[str, int] = field(default_factory=dict)  # the identity in each variable
    is_new: bool = True


@dataclass(eq=False)
class _Seen:
    """What is known of a node. It goes along when export copies the node."""

    calls: tuple[_Call, ...] = ()
    runs: tuple[_Run, ...] = ()
    line: str = ""
    sizes: tuple[tuple[str, int], ...] = ()


class Watcher:
    def __init__(self) -> None:
        self.calls: list[_Call] = []  # those that are under way, the outermost first
        self.finished: list[_Call] = []
        self.runs: list[_Run] = []

    def call(self, tracer: Any, run: Any) -> Any:
        self.calls.append(call := _Call(sys._getframe()))
        try:
            result = run()
            held = (_seen(tracer, item) for _, _, item in _items(result))
            call.returned = [*filter(None, held)]
            return result
        finally:
            call.base = None
            self.finished.append(self.calls.pop())
            if not self.calls:
                self.look(tracer)

    def look(self, tracer: Any) -> None:
        """Only the frames from the last one that is still running can have changed."""
        frames, runs = self.frames(), self.runs
        same = 0
        while (
            same < min(len(frames), len(runs)) and frames[same][0] is runs[same].frame
        ):
            same += 1
        self.runs = runs[:same] + [_start(*found) for found in frames[same:]]
        for run in (*runs[max(same - 1, 0) :], *self.runs[same:]):
            _read(tracer, run)
        for run in runs[same:]:
            run.frame = None

    def frames(self) -> list[tuple[FrameType, _Call]]:
        """The source's, outermost first. None below an operator may be kept: torch has
        guards there that restore its state only when their frame is freed."""
        found: list[tuple[FrameType, _Call]] = []
        calls = list(self.calls)
        frame: FrameType | None = sys._getframe()
        while frame and calls:
            if frame is calls[-1].base:
                calls.pop()
            elif (part := _part(frame.f_code)) is _Part.OPERATOR:
                found = [pair for pair in found if pair[1] is not calls[-1]]
            elif part is _Part.SOURCE:
                found.append((frame, calls[-1]))
            frame = frame.f_back
        return found[::-1]

    def annotate(self, exported: Any) -> None:
        """Leave a `Naming` on each node, for the parser."""
        every = (node for graph in graphs(exported) for node in graph.nodes)
        nodes = {node: node.meta.get(_SEEN) or _Seen() for node in every}
        for node, seen in nodes.items():
            keys = reversed(node.meta.get("nn_module_stack", {}))
            for call, key in zip(reversed(seen.calls[1:]), keys):
                call.key = call.key or key
        known: dict[Any, dict[Any, Binding]] = {}
        for call in self.finished[::-1]:
            if not call.key and call is not self.finished[-1]:  # it made no node
                continue
            for held, scope, binding in _bindings(call):
                known.setdefault(held, {}).setdefault(scope, binding)
        for call in self.finished:
            for held, key in call.keys.items():
                _qualify(known.get(held, {}), call.key, key)
        for node, seen in nodes.items():
            example = node.meta.get("val")
            held = str(example) if isinstance(example, torch.SymInt) else seen
            inside = (run for run in seen.runs if run.call in seen.calls[-1:])
            functions = tuple(run.inlined for run in inside if run.inlined)
            node.meta.pop(_SEEN, None)
            numbers = seen.calls[-1].numbers if seen.calls else {}
            node.meta[NAMING] = Naming(
                known.get(held, {}), functions, seen.line, numbers, seen.sizes
            )


@contextmanager
def watching() -> Iterator[Watcher]:
    """Export inside this, and then have the watcher `annotate` the result."""
    watcher = Watcher()
    create, call = _ModuleStackTracer.create_node, _ModuleStackTracer.call_module

    def create_node(tracer: Any, *args: Any, **keywords: Any) -> Any:
        watcher.look(tracer)
        node = create(tracer, *args, **keywords)
        frame = watcher.runs[-1].frame if watcher.runs else None
        line = getline(frame.f_code.co_filename, frame.f_lineno) if frame else ""
        sizes = measured_sizes(frame, line) if frame else ()
        node.meta[_SEEN] = _Seen(tuple(watcher.calls), tuple(watcher.runs), line, sizes)
        return node

    def call_module(tracer: Any, module: Any, *args: Any) -> Any:
        outer = len(tracer.module_stack)

        def watched(*given: Any, **keywords: Any) -> Any:
            if len(tracer.module_stack) == outer:  # export keeps no record of it
                return args[0](*given, **keywords)
            return watcher.call(tracer, lambda: args[0](*given, **keywords))

        return call(tracer, module, watched, *args[1:])

    with patch.multiple(
        _ModuleStackTracer, create_node=create_node, call_module=call_module
    ):
        yield watcher


@cache
def _part(code: CodeType) -> _Part:
    file = code.co_filename.replace("\\", "/")
    if is_inside_torch(file) and not _TORCH_LAYERS.search(file):
        is_call = _TORCH_CALLS.search(file) or code.co_name == "call_module"
        return _Part.PASSAGE if is_call else _Part.OPERATOR
    is_wrapper = code.co_flags & inspect.CO_VARARGS and code.co_name != "forward"
    is_own = code.co_filename.startswith(_OWN)
    return _Part.PASSAGE if is_wrapper or is_own else _Part.SOURCE


def _start(frame: FrameType, call: _Call) -> _Run:
    code = frame.f_code
    inlined = Inlined(code.co_name, code.co_filename, object())
    call.runs.append(run := _Run(frame, call, inlined if call.runs else None))
    return run


def _read(tracer: Any, run: _Run) -> None:
    holders: dict[_Seen, list[str]] = {}
    variables = dict(run.frame.f_locals) if run.frame else {}
    variables.pop("_", None)
    if not issubclass(type(variables.get("self")), torch.nn.Module):  # such as a cache
        variables["self"] = getattr(variables.get("self"), "__dict__", None)
    for name, value in variables.items():
        is_telling = name[2:] or name[0].isupper()  # as `H` is, and `i` is not
        if type(value) in (bool, int, float) and is_telling and name != TRAINING:
            run.call.numbers[name] = value
    for place, path, item in _items(variables):
        # A key is a name only in `**keywords`, or among an object's attributes.
        is_named = len(path) == 1 or run.is_new or path[0] == "self"
        name = path[-1] if is_named and isinstance(path[-1], str) else ""
        if isinstance(item, torch.SymInt) and len(path) == 1:
            run.sizes.setdefault(name, item)
        elif seen := _seen(tracer, item):
            if not (name or run.inlined) and _is_choice(variables, path):
                run.call.keys[seen] = path[1]
            holders.setdefault(seen, []).extend([name] if name else [])
            given = Binding("", place, True) if run.is_new else Binding()
            run.bindings.setdefault(seen, given)
    for name, value in variables.items():
        if whole := _split(tracer, value):
            holders.setdefault(whole, []).append(name)
            run.bindings.setdefault(whole, Binding())
    for seen, names in holders.items():
        # An idle dropout gives its input itself, which the older variable holds too.
        names.sort(key=lambda name: run.held.get(name) == id(variables.get(name)))
        if names and run.bindings[seen].name not in names:
            run.bindings[seen] = run.bindings[seen].then(names[0])
    run.held = {name: id(value) for name, value in variables.items()}
    run.is_new = False


def _is_choice(variables: dict[str, Any], path: tuple[Any, ...]) -> bool:
    """Whether it lies in a dict such as `{"full_attention": ..., "sliding_attention": ...}`."""
    keys = [*variables[path[0]]] if type(variables[path[0]]) is dict else []
    ends = {key.partition("_")[2] if type(key) is str else "" for key in keys}
    return len(keys) > 1 and len(ends) == 1 and ends != {""}


def _items(value: Any) -> Iterator[tuple[tuple[int, ...], tuple[Any, ...], Any]]:
    """Its tensors and sizes, the outermost first, each with its position and keys."""
    pending: list[tuple[tuple[int, ...], tuple[Any, ...], Any]] = [((), (), value)]
    for place, path, value in pending:
        kind = type(value)  # asking the object itself may run its code
        if issubclass(kind, torch.Tensor | torch.SymInt):
            yield place, path, value
        elif issubclass(kind, dict | list | tuple) and len(place) < 4:
            keys = dict.keys(value) if issubclass(kind, dict) else None
            inner = dict.values(value) if issubclass(kind, dict) else value
            for index, key, item in zip(range(_MOST_ITEMS), keys or count(), inner):
                pending.append(((*place, index), (*path, key), item))


def _node(tracer: Any, value: Any) -> Any:
    slot = isinstance(value, torch.Tensor) and get_proxy_slot(value, tracer, None)
    return slot.proxy.node if slot else None


def _seen(tracer: Any, value: Any) -> _Seen | None:
    return node.meta.get(_SEEN) if (node := _node(tracer, value)) else None


def _split(tracer: Any, parts: Any) -> _Seen | None:
    """The node whose results these are, as after `parts = x.chunk(4)`."""
    ends = (parts[0], parts[-1]) if type(parts) in (list, tuple) and parts else ()
    nodes = [_node(tracer, part) for part in ends]
    if not nodes or any(getattr(n, "target", None) is not getitem for n in nodes):
        return None
    (whole, first), (other, last) = (node.args for node in nodes)
    is_whole = whole is other and (first, last) == (0, len(parts) - 1)
    return whole.meta.get(_SEEN) if is_whole else None


def _bindings(call: _Call) -> Iterator[tuple[Any, Any, Binding]]:
    """For each node or size: a function that knows it, and how it does."""
    own: dict[Any, Binding] = {}
    for run in call.runs:
        sizes = {str(size): Binding(name) for name, size in [*run.sizes.items()][::-1]}
        for held, binding in (run.bindings | sizes).items():
            if not run.inlined:
                own[held] = binding
                continue
            yield held, run.inlined, binding
            known = own.get(held, Binding())
            if not known.name and _suits_method(held, binding, call):
                own[held] = replace(known, name=binding.name)
    for place, seen in reversed(list(enumerate(call.returned))):
        if call in seen.calls:
            own[seen] = replace(own.get(seen, Binding()), place=(place,))
    yield from ((held, call.key, binding) for held, binding in own.items())


def _qualify(bindings: dict[Any, Binding], scope: Any, key: str) -> None:
    """`sliding_cos`, for the `cos` that a method keeps under `sliding_attention`."""
    names = Counter(str(binding.name) for binding in bindings.values() if binding.name)
    if names and scope in bindings:
        name = names.most_common(1)[0][0].rpartition("_")[2]
        qualified = f"{key.partition('_')[0]}_{name}"
        bindings[scope] = replace(bindings[scope], name=qualified)


def _suits_method(held: _Seen | str, binding: Binding, call: _Call) -> bool:
    """Whether an inner function's name is one for the method that calls it, too."""
    if isinstance(held, str):
        return not (
            held.isidentifier() or binding.name in ("value", "item", "obj", "v")
        )
    return not (binding.is_given and call in held.calls)
