"""Lower one TorchScript graph to a function of the IR."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, Protocol

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_named
from x2gen.ir.graph import (
    IF,
    LOOP,
    UNDEFINED,
    Block,
    Const,
    Exit,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    const,
    constant_weight,
)
from x2gen.ir.literals import literal
from x2gen.ir.program import EnumMember, Module
from x2gen.ir.schema import made_schema
from x2gen.ir.source import NOWHERE, Source
from x2gen.ir.types import ANY, Type
from x2gen.parser.forms import read_form
from x2gen.parser.limits import Limits
from x2gen.parser.loops import lower_loop
from x2gen.parser.names import debug_name, name_filled_list, strip_counters
from x2gen.parser.nodes import inputs_of, nodes_of, outputs_of
from x2gen.parser.shared_modules import is_wrapper
from x2gen.parser.signatures import read_schema
from x2gen.parser.state import StateReader, is_native_class

_NO_GRAD = "torch.autograd.grad_mode.no_grad"
_IDENTITIES = {
    "prim::unchecked_cast",
    "prim::unchecked_unwrap_optional",
    "aten::wait",
    "prim::awaitable_wait",
    "prim::awaitable_nowait",
}
_CONTEXT_METHODS = {"prim::Enter": "__enter__", "prim::Exit": "__exit__"}
_ENUM_CONSTANT = re.compile(r"value=[\w.]*\.(\w+)\]")


class Linker(Protocol):
    """Finds what a graph refers to."""

    state: StateReader
    limits: Limits
    # For each parameter of an interface type, the calls that it is an argument of.
    interface_uses: dict[Operand, list[Layer]]

    def function(self, qualified_name: str) -> Function: ...
    def nearest(self, owner: Module, receiver: Member, name: str) -> Member: ...
    def module_method(
        self, module: Module, name: str, given: Mapping[int, Module] = ...
    ) -> Function: ...
    def graph_to_inline(self, module: Module, name: str) -> Any: ...
    def argument_types(self, module: Module, name: str) -> list[Type]: ...

    def class_method(self, type_: Type, name: str) -> Function: ...
    def keep(self, function: Function) -> None: ...

    def type(self, jit_type: Any) -> Type: ...


def read_graph(
    graph: Any, function: Function, linker: Linker, bound: Mapping[int, Member]
) -> None:
    """Fill in the body of `function`. `bound` stands for some of its parameters."""
    reader = _GraphReader(function, linker, bound)
    function.body = reader.block(graph.block(), Exit.RETURN)
    strip_counters(function)


class _GraphReader:
    def __init__(
        self, function: Function, linker: Linker, bound: Mapping[int, Member]
    ) -> None:
        self.function = function
        self.bound = bound
        self.linker = linker
        self.library = function.is_library
        self.operands: dict[int, Operand] = {}
        self.functions: dict[int, str] = {}
        self.choices: dict[Operand, list[Module]] = {}  # modules picked at run time
        self.layers: list[Layer] = []
        self.own_line = cache(_own_line)  # a number may have thousands of uses

    def block(self, jit_block: Any, exit_: Exit) -> Block:
        inputs = outputs_of(jit_block.paramNode())
        block = Block([self.define(value) for value in inputs], exit=exit_)
        owner = self.function.owner
        if exit_ is Exit.RETURN and isinstance(owner, Module):
            block.params[0].type = owner.type
            self.operands[inputs[0].unique()] = Member((), owner.type, owner)
            self.operands.update((inputs[i].unique(), m) for i, m in self.bound.items())
        outer, self.layers = self.layers, block.layers
        nodes = nodes_of(jit_block)
        with self.linker.limits.inside(f"{self.function.name}()", len(nodes)):
            for node in nodes:
                self.node(node)
        self.layers = outer
        block.results = self.read(inputs_of(jit_block.returnNode()))
        return block

    def define(self, jit_value: Any) -> Value:
        type_ = self.linker.type(jit_value.type())
        value = Value(type_, debug_name(jit_value.debugName()))
        self.operands[jit_value.unique()] = value
        return value

    def read(self, jit_values: Any) -> list[Operand]:
        return [self.operands[value.unique()] for value in jit_values]

    def bind(self, node: Any, operand: Operand) -> None:
        self.operands[node.output().unique()] = operand

    def node(self, node: Any) -> None:
        kind = node.kind()
        if kind == "prim::Constant":
            self.constant(node)
        elif kind == "prim::Uninitialized":
            self.bind(node, UNDEFINED)
        elif kind in _IDENTITIES:
            self.refine(node)
        elif kind in ("prim::GetAttr", "prim::SetAttr"):
            self.attribute(node)
        elif kind == "prim::CallFunction":
            first, *inputs = inputs_of(node)
            callee = self.linker.function(self.functions[first.unique()])
            call = self.add(node, self.read(inputs))
            call.callees = [callee]
            self.pass_modules(call)
        elif kind == "prim::CallMethod":
            self.call_method(node)
        elif kind in ("prim::fork", "prim::awaitable"):
            self.in_place(node, node.g("Subgraph"))
        else:
            self.operator(node)

    def add(self, node: Any, args: list[Operand]) -> Layer:
        text = node.schema()
        known = text != "(no schema)"
        layer = Layer(
            read_schema(text) if known else made_schema(node.kind(), plain=True),
            args,
            [self.define(value) for value in outputs_of(node)],
            source=Source(place) if (place := node.sourceRange()) else NOWHERE,
        )
        layer.library = self.library or layer.source.is_in_torch_nn
        self.function.is_traced |= known and layer.source.is_traced
        self.layers.append(layer)
        return layer

    def operator(self, node: Any) -> None:
        layer = self.add(node, self.read(inputs_of(node)))
        kind = layer.kernel
        _restore_number(layer)
        if layer.source.is_built_in:
            for line in filter(None, map(self.own_line, inputs_of(node))):
                layer.source = replace(layer.source, own_line=line)
        if kind in (IF, LOOP):
            layer.blocks = [self.block(block, Exit.YIELD) for block in node.blocks()]
            read_form(layer)
        if kind == LOOP:
            lower_loop(layer)
        elif kind == IF:
            for output, *given in zip(
                layer.outputs, *(block.results for block in layer.blocks)
            ):
                self.choices[output] = [m for g in given for m in self.modules(g)]
        elif kind in ("aten::append", "aten::insert", "aten::extend"):
            if not self.library:
                name_filled_list(layer)
        elif kind in ("aten::sort", "aten::sorted") and layer.schema.plain:
            for part in layer.args[0].type.walk():
                if part.kind == "object":
                    self.linker.keep(self.linker.class_method(part, "__lt__"))
        elif kind == "prim::isinstance":
            layer.types = tuple(map(self.linker.type, node.tys("types")))
        elif kind == "prim::ModuleContainerIndex":
            containers = self.modules(layer.args[0])
            children = [c for m in containers for c in m.children.values()]
            self.choices[layer.output] = children
        elif kind == "prim::CreateObject" and _is_no_grad(layer.output.type):
            layer.schema = made_schema("x2gen::no_grad", plain=True)
        elif kind in _CONTEXT_METHODS and not _is_no_grad(layer.args[0].type):
            name = _CONTEXT_METHODS[kind]
            layer.callees = [self.linker.class_method(layer.args[0].type, name)]

    def refine(self, node: Any) -> None:
        """Keep a cast only where it narrows a union, so that its type is known."""
        (source,) = self.read(inputs_of(node))
        if source.type.kind in ("union", "any") and not self.modules(source):
            layer = self.add(node, [source])
            layer.schema = made_schema("prim::unchecked_cast", plain=True)
        else:
            self.bind(node, source)

    def constant(self, node: Any) -> None:
        output = node.output()
        jit_type = output.type()
        kind = jit_type.kind()
        if kind == "FunctionType":
            self.functions[output.unique()] = jit_type.annotation_str
            return
        type_ = self.linker.type(jit_type)
        if kind == "EnumType":
            name = _ENUM_CONSTANT.findall(str(node))[0]
            self.bind(node, Const(EnumMember(type_.name, name), type_))
        else:
            try:
                value = self.linker.state.data(output.toIValue(), jit_type)
            except UnicodeDecodeError as error:  # torch folded a cut through a letter
                value = error.object.decode(errors="surrogateescape")
            self.bind(node, literal(value, type_, self.layers))

    def attribute(self, node: Any) -> None:
        name, args = node.s("name"), self.read(inputs_of(node))
        holder = args[0]
        if isinstance(holder, Member) and name in holder.target.children:
            child = holder.target.children[name]
            self.bind(node, Member((*holder.path, name), child.type, child))
            return
        layer = self.add(node, args)
        layer.name = name
        holder_type, *stored = (value.type() for value in inputs_of(node))
        fields = self.linker.state.fields[holder_type.annotation_str]
        if stored:
            fields.setdefault(name, None)
        else:
            fields[name] = node.output().type()
            layer.output.name = ""  # saving names it for the attribute

    def call_method(self, node: Any) -> None:
        name, args = node.s("name"), self.read(inputs_of(node))
        if isinstance(args[0], Member) and args[0].path[1:]:
            args[0] = self.linker.nearest(self.function.owner, args[0], name)
        receiver = args[0]
        if _is_no_grad(receiver.type):
            self.bind(node, const(None))
            return
        layer = self.add(node, args)
        layer.name = name
        if modules := self.modules(receiver):
            given = self.traced_modules(layer, modules[0])
            if isinstance(receiver, Member) and is_wrapper(modules[0], given.values()):
                self.layers.remove(layer)
                self.in_place(node, self.linker.graph_to_inline(modules[0], name))
                return
            layer.args = [arg for index, arg in enumerate(args) if index not in given]
            layer.callees = [self.linker.module_method(m, name, given) for m in modules]
        elif receiver.type.kind == "object" and not is_native_class(receiver.type.name):
            layer.callees = [self.linker.class_method(receiver.type, name)]
        self.pass_modules(layer)

    def traced_modules(self, call: Layer, receiver: Module) -> dict[int, Module]:
        """A trace passes a module in where it has several parents."""
        given = {
            index: arg.target
            for index, arg in enumerate(call.args)
            if index and isinstance(arg, Member)
        }
        declared = self.linker.argument_types(receiver, call.name) if given else []
        return {
            i: module for i, module in given.items() if declared[i].kind == "object"
        }

    def pass_modules(self, call: Layer) -> None:
        """A call on a parameter of an interface type reaches each module passed in."""
        for index, arg in enumerate(call.args):
            if arg.type == ANY:
                self.linker.interface_uses.setdefault(arg, []).append(call)
            for module in self.modules(arg):
                for callee in call.callees:
                    self.receive(callee.params[index], module)

    def receive(self, param: Value, module: Module) -> None:
        for call in self.linker.interface_uses.get(param, ()):
            if call.kernel == "prim::CallMethod" and call.args[0] is param:
                method = self.linker.module_method(module, call.name)
                call.callees = list(dict.fromkeys([*call.callees, method]))
            for callee in call.callees:
                for inner, arg in zip(callee.params, call.args):
                    if arg is param and inner.type == ANY:
                        self.receive(inner, module)

    def in_place(self, node: Any, graph: Any) -> None:
        """Read the code that `node` runs; its graph numbers values on its own."""
        args, nodes = self.read(inputs_of(node)), list(graph.nodes())
        outer = self.operands, self.functions
        self.operands = {v.unique(): arg for v, arg in zip(graph.inputs(), args)}
        self.functions = {}
        with self.linker.limits.inside(f"{self.function.name}()", len(nodes)):
            for inner in nodes:
                self.node(inner)
        (result,) = self.read(graph.outputs())
        self.operands, self.functions = outer
        self.bind(node, result)

    def modules(self, operand: Operand) -> list[Module]:
        if isinstance(operand, Member):
            return [operand.target]
        return self.choices.get(operand, []) if isinstance(operand, Value) else []


def _is_no_grad(type_: Type) -> bool:
    return type_.name.endswith(_NO_GRAD)


def _own_line(value: Any) -> str:
    """`0.5 * x` runs as torch's own `x * 0.5`, and only the number has the user's line."""
    is_own = value.node().kind() == "prim::Constant" and len(value.uses()) == 1
    return Source(value.node().sourceRange()).text if is_own else ""


def _restore_number(layer: Layer) -> None:
    """A trace holds `x * 0.5` with a float64 tensor, which the executor makes 0.5 again.

    It does so for any 0-dim constant, and only in a few operators.
    """
    if layer.schema.overload == "Tensor" and len(layer.args) > 1:
        weight = constant_weight(layer.args[1])
        takes_number = weight and record_named(layer.kernel).has(Tag.TAKES_NUMBER)
        if weight and takes_number and not weight.shape:
            layer.args[1] = const(weight.values.item())
