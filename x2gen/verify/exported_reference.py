"""Run a `torch.export` file."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import torch

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_named
from x2gen.harness.spec import TensorSpec
from x2gen.ir import dtypes
from x2gen.ir.program import Program
from x2gen.parser.exported.loading import load_exported
from x2gen.parser.exported.modules import source_of
from x2gen.parser.exported.structures import as_plain, leaves_of
from x2gen.verify.messages import FILLER, ModelCall
from x2gen.verify.reference import Outcome, Reference, Watcher


class ExportedReference(Reference):
    def __init__(self, path: Path, program: Program) -> None:
        self.path = path
        super().__init__(program)

    def reload(self, watcher: Watcher | None = None) -> None:
        self.exported = load_exported(self.path)
        self.module, self.watcher = self.exported.module(), watcher
        _tie_parameters(self.module)
        for part in self.module.modules():
            if isinstance(part, torch.fx.GraphModule):
                _fill_uninitialised(part)

    def examples(self, method: str) -> list[Any]:
        def example(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                return TensorSpec(
                    tuple(map(example, value.shape)), dtypes.name_of(value.dtype)
                )
            return value.node.hint if isinstance(value, torch.SymInt) else value

        # The graph has them even if the file was saved without its example inputs.
        nodes = self.module.graph.find_nodes(op="placeholder")
        leaves = (example(node.meta.get("val")) for node in nodes)
        args, keywords = as_plain(self.exported.call_spec.in_spec, leaves)
        return [*args, *keywords.values()]

    def invoke(self, call: ModelCall, outcome: Outcome) -> Any:
        # The module wants each argument passed as it was when it was exported.
        takes, gives = self.exported.call_spec
        given = [*call.args.values()], call.keywords
        args, keywords = takes.unflatten(list(leaves_of(takes, given)))
        if self.watcher:
            result = _Watching(self.module, self.watcher).run(*args, *keywords.values())
        else:
            result = self.module(*args, **keywords)
        return as_plain(gives, leaves_of(gives, result))

    def script_code(self, path: str) -> str:
        return "" if path else self.exported.module().code.strip()


def _tie_parameters(module: Any) -> None:
    """Loading makes two of a tied parameter, and gives each a part of its gradient."""
    firsts: dict[object, Any] = {}
    for key, tensor in list(module.named_parameters()):
        view = tensor.data_ptr(), tensor.shape, tensor.stride(), tensor.dtype
        path, _, name = key.rpartition(".")
        setattr(module.get_submodule(path), name, firsts.setdefault(view, tensor))


def _fill_uninitialised(module: Any) -> None:
    def filling(make: Any) -> Any:
        return lambda *args, **options: make(*args, **options).fill_(FILLER)

    for node in module.graph.nodes:
        schema = getattr(node.target, "_schema", None)
        if schema and record_named(schema.name).has(Tag.UNINITIALISED):
            node.target = filling(node.target)
    module.recompile()


class _Watching(torch.fx.Interpreter):
    def __init__(self, module: Any, watcher: Watcher) -> None:
        super().__init__(module)
        self.watcher = watcher

    def run_node(self, node: Any) -> Any:
        value = super().run_node(node)
        if node.op == "call_function":
            modules = list(node.meta.get("nn_module_stack", {}).values())
            self.watcher(modules[-1][0] if modules else "", source_of(node), value)
        return value
