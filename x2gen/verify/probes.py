"""Watch a TorchScript model run, through calls that are planted in its graphs.

A loaded module takes no hooks, but its graphs can be edited until they first run.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from x2gen.ir.source import NOWHERE, Source
from x2gen.parser.nodes import nodes_of
from x2gen.parser.queries import Query
from x2gen.parser.signatures import unmangled

_TENSORS = re.compile(r"(Tensor|Tuple|List|Optional|[][, ])+")
_listeners: list[Callable[[int, Any], None]] = []
_library = torch.library.Library("x2gen_verify", "DEF")
_library.define("probe(int site, Any value) -> ()", alias_analysis="CONSERVATIVE")
_library.impl(
    "probe",
    lambda site, value: _listeners[-1](site, value),
    "CompositeImplicitAutograd",
)


class SiteKind(enum.Enum):
    FUNCTION = enum.auto()
    BRANCH = enum.auto()
    LOOP = enum.auto()
    STATE = enum.auto()  # an attribute was set
    RANDOM = enum.auto()  # an operator may have drawn numbers
    UNINITIALISED = enum.auto()  # the value's memory is as it was found
    UNROUNDED = enum.auto()  # the value is about to be quantised dynamically
    # Only where values are watched:
    CALL = enum.auto()  # the value is the identity of the receiver
    ARGUMENT = enum.auto()  # of the method that is called
    RETURN = enum.auto()
    VALUE = enum.auto()


@dataclass(eq=False)
class Site:
    kind: SiteKind
    function: str
    source: Source = NOWHERE
    detail: str = ""  # the operator, or which branch
    outer: Site | None = None  # the function, branch or loop around it

    @property
    def is_library(self) -> bool:
        return self.function.startswith("torch.")


class Probes:
    def __init__(
        self, unit: Any, kinds: dict[str, SiteKind], watch_values: bool
    ) -> None:
        """`kinds` has the operators that get a site."""
        self.sites: list[Site] = []
        self.kinds, self.watch_values = kinds, watch_values
        for function in unit.get_functions():
            self.graph = function.graph
            site = Site(SiteKind.FUNCTION, unmangled(function.qualified_name))
            self.block(self.graph.block(), site)
            # The default executor makes numbers again of the 0-dim constants in a trace.
            # This is its pass for that. Scripted code has no such constants.
            torch._C._jit_pass_canonicalize_graph_fuser_ops(self.graph)

    @contextmanager
    def calling(self, listener: Callable[[Site, Any], None]) -> Iterator[None]:
        _listeners.append(lambda number, value: listener(self.sites[number], value))
        try:
            yield
        finally:
            _listeners.pop()

    def block(self, block: Any, site: Site) -> None:
        nodes = [*nodes_of(block), block.returnNode()]
        is_check = any(node.kind() == "prim::RaiseException" for node in nodes)
        is_idle = len(nodes) == 1 and not nodes[0].inputsSize()
        if site.kind is not SiteKind.BRANCH or not (is_check or is_idle):
            if site.kind is SiteKind.LOOP or not site.is_library:
                self.plant(site, nodes[0])
        for node, following in zip(nodes, nodes[1:]):
            self.node(node, following, site)

    def node(self, node: Any, following: Any, outer: Site) -> None:
        kernel = node.kind()

        def site(kind: SiteKind, detail: str = kernel) -> Site:
            return Site(kind, outer.function, Source(node.sourceRange()), detail, outer)

        if kernel == "prim::If":
            for block, name in zip(node.blocks(), ("true", "false")):
                self.block(block, site(SiteKind.BRANCH, name))
        elif kernel == "prim::Loop":
            self.block(next(node.blocks()), site(SiteKind.LOOP))
        elif kernel == "prim::Constant":
            if node.output().type().kind() == "DeviceObjType":
                node.s_("value", "cpu")  # a trace made on a GPU names it
        elif kernel == "prim::SetAttr":
            if not outer.function.endswith((".__init__", ".__enter__")):
                self.plant(site(SiteKind.STATE), node)
        elif (kind := self.kinds.get(kernel)) is SiteKind.UNROUNDED:
            self.plant(site(kind), node, node.inputsAt(0))
        elif kind:
            self.plant(site(kind), following, next(node.outputs(), None))
        if not self.watch_values:
            return
        is_call = kernel in ("prim::CallMethod", "prim::CallFunction")
        if is_call:
            receiver = kernel == "prim::CallMethod" and self.identity(node)
            self.plant(site(SiteKind.CALL), node, receiver or None)
            for argument in list(node.inputs())[1:] if receiver else ():
                if _TENSORS.fullmatch(argument.type().annotation_str):
                    self.plant(site(SiteKind.ARGUMENT), node, argument)
            self.plant(site(SiteKind.RETURN), following)
        if is_call or not kernel.startswith("prim::"):
            for output in node.outputs():
                if output.type().annotation_str in ("Tensor", "List[Tensor]"):
                    self.plant(site(SiteKind.VALUE), following, output)

    def identity(self, call: Any) -> Any:
        made = self.graph.create("prim::id", [call.inputsAt(0)]).insertBefore(call)
        return made.output().setType(torch._C.IntType.get())

    def plant(self, site: Site, before: Any, value: Any = None) -> None:
        constant = self.graph.create("prim::Constant").i_("value", len(self.sites))
        number = constant.insertBefore(before).output().setType(torch._C.IntType.get())
        inputs = [number, number if value is None else value]
        self.graph.create("x2gen_verify::probe", inputs, 0).insertBefore(before)
        self.sites.append(site)


def module_paths(root: Any) -> dict[int, str]:
    """The path of each module, by the identity that a CALL site reports."""
    query, identities = Query(root), {}

    def visit(handle: Any, value: Any, path: tuple[str, ...]) -> None:
        identities[path] = query.add("prim::id", [value], torch._C.IntType.get())
        for name, child in torch._C.ModuleDict(handle).items():
            read = query.add("prim::GetAttr", [value], child._type(), name)
            visit(child, read, (*path, name))

    visit(root, query.inputs[0], ())
    numbers = torch._C.ListType.ofInts()
    listed = query.add("prim::ListConstruct", [*identities.values()], numbers)
    return dict(zip(query.answer(listed), map(".".join, identities)))
