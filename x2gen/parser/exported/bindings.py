"""Carry the source's names from the nodes of a graph to their values."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves

from x2gen.ir.graph import Operand, Value
from x2gen.ir.source import Binding, Inlined
from x2gen.parser.exported.builder import Builder
from x2gen.parser.exported.modules import Call, Stack, Tree
from x2gen.parser.exported.recordings import RecordedMethod
from x2gen.parser.exported.variables import NAMING, Naming


class Host(NamedTuple):
    """The call whose method gets the code of a module's call. None is the root."""

    call: Call | None
    is_inline: bool = False  # the code is another module's


def calls_by_key(tree: Tree, graph_module: Any, outer: Stack) -> dict[Any, Host]:
    """For each key of `nn_module_stack`."""
    hosts: dict[Any, Host] = {None: Host(None)}
    nameless = {".".join(m.path) for m in tree.wrappers if m.is_library}
    graphs = (part.graph for part in graph_module.modules() if hasattr(part, "graph"))
    for node in (node for graph in graphs for node in graph.nodes):
        calls = node.meta.get("nn_module_stack", {}).items()
        keys = [key for key, (name, _) in calls if name not in nameless]
        if not hosts.keys() >= {*keys}:
            kept = {call.key: call for call in tree.stack(node, outer) or ()}
            call = None
            for key in keys:
                call = kept.get(key, call)
                hosts[key] = Host(call, bool(call) and key not in kept)
    return hosts


def note_names(
    builder: Builder, operand: Operand, naming: Naming, hosts: dict[Any, Host]
) -> None:
    """One operand may stand for several nodes, since idle casts are dropped."""
    known = builder.names.setdefault(operand, {})
    for scope, binding in naming.bindings.items():
        if isinstance(scope, Inlined):
            known[scope] = scope.bindings.setdefault(operand, binding)
        elif scope in hosts:
            call, is_inline = hosts[scope]
            if is_inline:
                binding = Binding("" if binding.is_given else binding.name)
            earlier = known.get(call, binding).then(binding.name)
            known[call] = replace(earlier, place=earlier.place or binding.place)
    if isinstance(operand, Value) and operand.producer in builder.stacks:
        made_in = (None, *builder.stacks[operand.producer])[-1]
        operand.name = builder.binding(operand, made_in).name or operand.name


def name_spread(method: RecordedMethod) -> dict[str, str]:
    """For the items of `*inputs`, the names by which the method or a child takes them."""
    exported = method.recordings[0].exported
    given = exported.graph_signature.user_inputs
    nodes = (n for n in exported.graph.find_nodes(op="placeholder") if n.name in given)
    titles: dict[str, str] = {}
    for name, argument in method.arguments.items():
        own = [next(nodes) for leaf in tree_leaves(argument) if torch.is_tensor(leaf)]
        if name in method.spread and torch.is_tensor(argument):
            known = own[0].meta.get(NAMING, Naming()).bindings.values()
            taken = {"", "self", *method.arguments, *titles.values()}
            titles[name] = next(
                (str(b.name) for b in known if b.name not in taken), name
            )
    return titles
