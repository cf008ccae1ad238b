"""Recover the names of variables from the source lines that export keeps."""

from __future__ import annotations

import re
from itertools import pairwise
from typing import Any

from x2gen.ir.source import is_inside_torch

_FRAME = re.compile(r'File "(.*)", line (\d+).*\n *(.*)')
_ASSIGNMENT = re.compile(r"(\w+) [-+*/]?= ")


def assigned_names(nodes: list[Any]) -> dict[Any, list[str]]:
    """For each node, one name for each `forward` that it ran in, the root's first.

    A name is empty unless the node is the last of an assignment in that `forward`.
    """
    traced = [n for n in nodes if n.meta.get("stack_trace") and n.users]
    frames = [_FRAME.findall(node.meta["stack_trace"]) for node in traced]
    names = {}
    for node, (own, following) in zip(traced, pairwise([*frames, []])):
        names[node] = [
            _target(file, line) if own[:depth] != following[:depth] else ""
            for depth, (file, _, line) in enumerate(own, 1)
        ]
    return names


def _target(file: str, line: str) -> str:
    found = _ASSIGNMENT.match(line)
    return found[1] if found and not is_inside_torch(file) else ""
