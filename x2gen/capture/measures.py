"""The variables of the source that hold a size of a tensor, and nothing else."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections import Counter
from functools import lru_cache
from types import CodeType, FrameType


def measured_sizes(frame: FrameType, line: str) -> tuple[tuple[str, int], ...]:
    """Those on this line whose size is fixed, so that the graph has only its number."""
    names = sorted(_measuring(frame.f_code).intersection(re.findall(r"\w+", line)))
    values = ((name, frame.f_locals.get(name)) for name in names)
    return tuple((name, value) for name, value in values if type(value) is int)


@lru_cache(256)
def _measuring(code: CodeType) -> frozenset[str]:
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(code)))))
    except (OSError, SyntaxError):
        return frozenset()
    bound = Counter(node.arg for node in nodes if isinstance(node, ast.arg))
    bound.update(
        node.id
        for node in nodes
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )
    reads = (n for n in nodes if isinstance(n, ast.Assign) and _is_shape(n.value))
    targets = (target for read in reads for target in ast.walk(read.targets[0]))
    return frozenset(t.id for t in targets if type(t) is ast.Name and bound[t.id] == 1)


def _is_shape(value: ast.expr) -> bool:
    """Or a part of one."""
    match value:
        case ast.Subscript(whole):
            return _is_shape(whole)
        case ast.Attribute(_, "shape") | ast.Call(ast.Attribute(_, "size")):
            return True
    return False
