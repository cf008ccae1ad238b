"""List the parts of a TorchScript graph.

torch's own iterators end in a C++ exception, which costs ten times as much.
"""

from __future__ import annotations

from typing import Any


def nodes_of(block: Any) -> list[Any]:
    found, start, node = [], block.paramNode(), block.returnNode()
    while (node := node.prev()) is not start:
        found.append(node)
    return found[::-1]


def inputs_of(node: Any) -> list[Any]:
    return list(map(node.inputsAt, range(node.inputsSize())))


def outputs_of(node: Any) -> list[Any]:
    return list(map(node.outputsAt, range(node.outputsSize())))
