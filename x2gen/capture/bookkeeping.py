"""Change how export notes where each node came from."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from traceback import FrameSummary, StackSummary, walk_stack
from typing import Any
from unittest.mock import patch

from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.proxy_tensor import _ModuleStackTracer


@contextmanager
def brief_notes() -> Iterator[None]:
    """Export spends a fifth of its time on the source of frames and on memory formats."""
    create = _ModuleStackTracer.create_node
    shown: dict[tuple[str, int, str], str] = {}

    def create_node(tracer: Any, *args: Any, **keywords: Any) -> Any:
        tracer.record_stack_traces = False
        node = create(tracer, *args, **keywords)
        if node.op in ("placeholder", "output") or node.stack_trace:
            return node
        texts = []
        for frame, line in walk_stack(sys._getframe(1)):
            place = frame.f_code.co_filename, line, frame.f_code.co_name
            if place not in shown:
                alone = StackSummary([FrameSummary(*place, lookup_line=False)])
                shown[place] = "".join(tracer._filter_traceback_frames(alone).format())
            texts.append(shown[place])
        node.stack_trace = "".join(reversed(texts)).strip() or None
        return node

    described = partial(proxy_tensor._extract_tensor_metadata, include_contiguity=False)
    with (
        patch.object(_ModuleStackTracer, "create_node", create_node),
        patch.object(proxy_tensor, "_extract_tensor_metadata", described),
    ):
        yield


@contextmanager
def callers_paths() -> Iterator[None]:
    """A module that has several names runs under the one that its caller has for it.

    Export would follow attributes from its own root, which the module is not called by.
    """
    start, first_path = _ModuleStackTracer.__init__, _ModuleStackTracer.path_of_module
    calls: Counter[str] = Counter()

    def initialise(tracer: Any, *args: Any, **keywords: Any) -> None:
        start(tracer, *args, **keywords)
        tracer.enable_attr_proxy = False

    def path_of_module(tracer: Any, module: Any) -> str:
        paths, caller = tracer.module_id_cache[id(module)], tracer.scope.module_path
        own = [path for path in paths if path.startswith(f"{caller}.")]
        if not own:
            return first_path(tracer, module)
        path = min(own, key=lambda path: (path.count("."), calls[path]))
        calls[path] += 1
        return path

    with patch.multiple(
        _ModuleStackTracer, __init__=initialise, path_of_module=path_of_module
    ):
        yield
