"""Ask TorchScript what its Python bindings do not tell, by running a small graph."""

from __future__ import annotations

from typing import Any

import torch


class Query:
    """Its `inputs` stand for the modules that it is given."""

    def __init__(self, *modules: Any) -> None:
        self.graph, self.modules = torch._C.Graph(), modules
        self.inputs = [self.graph.addInput().setType(m._type()) for m in modules]

    def add(self, kernel: str, args: list[Any], result: Any, name: str = "") -> Any:
        """`result` is the type of what it gives, and `name` that of an attribute."""
        node = self.graph.insertNode(self.graph.create(kernel, args))
        return (node.s_("name", name) if name else node).output().setType(result)

    def answer(self, value: Any) -> Any:
        self.graph.registerOutput(value)
        with torch.jit.optimized_execution(False):
            function = torch._C._create_function_from_graph("query", self.graph)
            return function(*self.modules)
