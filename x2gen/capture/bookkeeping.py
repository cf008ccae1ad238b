"""Spare export the notes on each node that cost it a fifth of its time."""

from __future__ import annotations

import sys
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
    """Export would read the source of every frame, and test each memory format."""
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
