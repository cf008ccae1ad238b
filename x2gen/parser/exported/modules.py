"""The module tree with its weights, and where in it each node ran."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from x2gen.ir.graph import Member
from x2gen.ir.program import Module
from x2gen.ir.source import NOWHERE, Source
from x2gen.ir.types import TENSOR, Type
from x2gen.ir.weights import Weight
from x2gen.parser.exported.recordings import HOLDER
from x2gen.parser.limits import Limits
from x2gen.parser.shared_modules import is_wrapper
from x2gen.parser.state import WeightTable

# What export calls the tensors that `forward` makes from literals.
_LITERAL = re.compile(r"lifted_tensor_\d+|_tensor_constant\d+")
_FRAME = re.compile(r'File "(.*)", line (\d+)')
_SUMMARY_END = re.compile(r"\n\s*\n|^\s*(?:\w+:\s*$|:param |[*-] )", re.MULTILINE)
_MODULE_LIST = Type("module", name="torch.nn.modules.container.ModuleList")


@dataclass(frozen=True)
class Call:
    """One call of a module. `key` tells it from the module's other calls."""

    module: Module
    key: object


Stack = tuple[Call, ...]  # the outermost call first; the root's is left out


class Tree:
    def __init__(self, classes: dict[str, str], prefix: str = "") -> None:
        """In the graphs, each weight's name starts with `prefix`."""
        self.classes, self.prefix = classes, prefix
        root = Type("module", name=self.classes.get("", "Model"))
        self.root = Module(root, ())
        self.modules = {"": self.root}
        self.wrappers: set[Module] = set()
        self.table = WeightTable()
        self.literals: dict[object, Weight] = {}
        self.stored: dict[str, Member | Weight] = {}  # by the name of the graph's input

    @classmethod
    def of_file(cls, exported: Any) -> Tree:
        tree = cls(dict(_classes(exported)))
        for entry in exported.module_call_graph:
            tree.module(entry.fqn)
        tree.read_weights(exported)
        _check_depth(tree.root, Limits())
        for name, module in tree.modules.items():
            if name and name not in tree.classes and module.is_numbered:
                module.type = _MODULE_LIST
        return tree

    @classmethod
    def of_module(cls, root: Any) -> Tree:
        parts = dict(root.named_modules(remove_duplicate=False))
        tree = cls({k: _class_name(part) for k, part in parts.items()}, f"{HOLDER}.")
        for name, part in parts.items():
            module = tree.module(name)
            module.training = part.training
            module.doc = "" if module.is_library else _summary(type(part))
            for key, tensor in (*part._parameters.items(), *part._buffers.items()):
                if tensor is not None:
                    is_parameter = key in part._parameters
                    module.weights[key] = tree.table.read(tensor, is_parameter)
            module.torch_keys = module.weights.keys() - part._non_persistent_buffers_set
        _check_depth(tree.root, Limits())
        return tree

    def module(self, name: str) -> Module:
        if name not in self.modules:
            holder, _, own = name.rpartition(".")
            parent = self.module(holder)
            type_ = Type("module", name=self.classes.get(name) or _made_up_class(own))
            self.modules[name] = parent.children[own] = Module(
                type_, (*parent.path, own)
            )
        return self.modules[name]

    def read_weights(self, exported: Any) -> None:
        tensors, self.stored = exported.constants | exported.state_dict, {}
        for spec in exported.graph_signature.input_specs:
            if spec.kind.name not in ("PARAMETER", "BUFFER", "CONSTANT_TENSOR"):
                continue
            tensor, is_parameter = tensors[spec.target], spec.kind.name == "PARAMETER"
            holder, _, name = spec.target.removeprefix(self.prefix).rpartition(".")
            if spec.kind.name == "CONSTANT_TENSOR" and _LITERAL.fullmatch(name):
                self.stored[spec.arg.name] = self.literal(self.table.read(tensor))
                continue
            module = self.module(holder)
            if name not in module.weights:
                module.weights[name] = self.table.read(tensor, is_parameter)
                if spec.target in exported.state_dict:
                    module.torch_keys.add(name)
            weight, path = module.weights[name], (*module.path, name)
            self.stored[spec.arg.name] = Member(path, TENSOR, weight, weight.facts)

    def literal(self, weight: Weight) -> Weight:
        """Each graph of a live module has its own copy."""
        if not self.prefix:
            return weight
        key = weight.dtype, weight.data.shape, weight.data.tobytes()
        return self.literals.setdefault(key, weight)

    def is_named(self, module: Module) -> bool:
        """Whether the file gives its class, as it does for those that were called."""
        return ".".join(module.path) in self.classes

    def stack(self, node: Any, outer: Stack) -> Stack | None:
        """A module that its caller does not hold is left out, and so runs inline."""
        frames, stack = self.frames(node), outer
        for frame in frames:
            is_held = holds(stack[-1].module if stack else self.root, frame.module.path)
            if is_held and frame.module not in self.wrappers:
                stack += (frame,)
        return stack if frames else None

    def frames(self, node: Any) -> list[Call]:
        return [
            Call(self.modules[name], key)
            for key, (name, _) in node.meta.get("nn_module_stack", {}).items()
            if name in self.modules
        ]

    def find_wrappers(self, nodes: list[Any]) -> None:
        stacks = {(self.root, *(f.module for f in self.frames(n))) for n in nodes}
        triples = {t for stack in stacks for t in zip(stack, stack[1:], stack[2:])}
        for caller, wrapper, given in triples:
            if holds(caller, given.path) and holds(caller, wrapper.path):
                if is_wrapper(wrapper, [given]):
                    self.wrappers.add(wrapper)


def holds(module: Module, path: tuple[str, ...]) -> bool:
    depth = len(module.path)
    return len(path) > depth and path[:depth] == module.path


def common_stack(first: Stack, *others: Stack) -> Stack:
    depth = 0
    while all(s[depth:] and s[depth] == first[depth] for s in (first, *others)):
        depth += 1
    return first[:depth]


def graphs(exported: Any) -> list[Any]:
    """The main graph, and those of branches, loops and `with` blocks."""
    modules = exported.graph_module.modules()
    return [module.graph for module in modules if hasattr(module, "graph")]


def source_of(node: Any) -> Source:
    """In the form that a trace has: the innermost frame first."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    text = "".join(f"{file}({line}): \n" for file, line in reversed(frames))
    return Source(text) if text else NOWHERE


def _check_depth(module: Module, limits: Limits) -> None:
    with limits.inside(module.class_name):
        for child in module.children.values():
            _check_depth(child, limits)


def _classes(exported: Any) -> Iterator[tuple[str, str]]:
    for graph in reversed(graphs(exported)):
        for node in graph.nodes:
            yield from node.meta.get("nn_module_stack", {}).values()


def _class_name(module: Any) -> str:
    kind = type(module)
    return f"{kind.__module__}.{getattr(module, 'original_name', kind.__name__)}"


def _summary(kind: type) -> str:
    """The first paragraph of its own docstring, up to any list of arguments."""
    text = kind.__doc__ if isinstance(kind.__doc__, str) else ""
    return _SUMMARY_END.split(text.strip(), maxsplit=1)[0]


def _made_up_class(attribute: str) -> str:
    return attribute.title().replace("_", "") if attribute[:1].isalpha() else "Weights"
