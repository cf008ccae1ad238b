"""Read a TorchScript archive: its module tree, and the code that the tree reaches."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch

from x2gen.errors import ConversionError
from x2gen.ir.graph import Block, Function, Layer, Member, Operand
from x2gen.ir.program import Module, Program, ScriptClass
from x2gen.ir.source import Source
from x2gen.ir.types import Type
from x2gen.parser.archive import Archive
from x2gen.parser.graphs import read_graph
from x2gen.parser.hooks import call_with_hooks
from x2gen.parser.limits import Limits, check_nodes
from x2gen.parser.names import strip_traced_counters
from x2gen.parser.nodes import nodes_of
from x2gen.parser.shared_modules import copy_under, free_name, outline
from x2gen.parser.shared_state import refuse_shared_state
from x2gen.parser.signatures import read_type, unmangled
from x2gen.parser.state import StateReader

_NO_MODULES: Mapping[int, Any] = {}


def read_program(archive: Archive) -> Program:
    return _ProgramReader(archive).program


class _ProgramReader:
    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.state = StateReader()
        self.limits = Limits()
        self.handles: dict[Module, Any] = {}
        self.functions: dict[str, Function] = {}
        self.interface_uses: dict[Operand, list[Layer]] = {}
        self.inlined: set[tuple[Module, str]] = set()
        self.copied: set[tuple[int, str]] = set()  # by a shared module's handle
        self.classes: dict[str, ScriptClass] = {}
        self.program = Program(self.module(archive.module, ()), knows_torch_keys=False)
        self.program.archive = archive
        self.program.extra_files = archive.extra_files
        check_nodes(sum(map(_outer_nodes, self.handles.values())))
        self.read_entries()
        self.read_attributes()
        strip_traced_counters(self.program.functions())
        refuse_shared_state(self.handles, self.state.fields, self.every_function())

    def module(self, handle: Any, path: tuple[str, ...]) -> Module:
        module = Module(Type("module", name=unmangled(handle.qualified_name)), path)
        self.handles[module] = handle
        for table in (torch._C.ParameterDict, torch._C.BufferDict):
            for name, tensor in table(handle).items():
                if isinstance(tensor, torch.Tensor):
                    is_parameter = table is torch._C.ParameterDict
                    module.weights[name] = self.state.weights.read(tensor, is_parameter)
        module.torch_keys = set(module.weights)
        with self.limits.inside(module.class_name):
            for name, child in torch._C.ModuleDict(handle).items():
                module.children[name] = self.module(child, (*path, name))
        return module

    def read_entries(self) -> None:
        """Users may call the root's public methods, and any that nothing else calls."""
        root = self.program.root
        for module, handle in list(self.handles.items()):
            for name in handle._method_names():
                is_special = name.startswith("__") or self.is_hook(handle, name)
                if not (is_special or (module, name) in self.inlined):
                    # A trace keeps all the calls of a shared module on one copy.
                    is_lent = (id(handle), name) in self.copied
                    if _may_be_entry(module, name) and not (is_lent and module.methods):
                        self.module_method(module, name)
        called = {
            callee
            for function in self.every_function()
            for layer in function.body.walk()
            for callee in layer.callees
        }
        for module in self.handles:
            for name, method in list(module.methods.items()):
                public = module is root and not name.startswith("_")
                method.is_entry = public or method not in called
                is_overload = module is not root and name.startswith("forward__")
                if is_overload and method.is_entry:
                    if not called.isdisjoint(module.methods.values()):
                        del module.methods[name]
        handle = self.handles[root]
        hooks = [handle._get_forward_pre_hooks(), handle._get_forward_hooks()]
        if any(hooks):
            before, after = (
                [self.function(h.qualified_name) for h in g] for g in hooks
            )
            root.methods["__call__"] = call_with_hooks(root, before, after)

    @staticmethod
    def is_hook(handle: Any, name: str) -> bool:
        hooks = (*handle._get_forward_pre_hooks(), *handle._get_forward_hooks())
        return any(hook.name == name for hook in hooks)

    def every_function(self) -> list[Function]:
        owners: list[Module | ScriptClass] = [*self.handles, *self.classes.values()]
        methods = [method for owner in owners for method in owner.methods.values()]
        return [*self.functions.values(), *methods]

    def read_attributes(self) -> None:
        """Only those that the code reads; the file holds many more."""
        for fields in self.state.fields.values():
            for name in [name for name, type_ in fields.items() if type_ is None]:
                del fields[name]
        traced = any(function.is_traced for function in self.every_function())
        for module, handle in self.handles.items():
            fields = self.state.fields[handle.qualified_name]
            for name, jit_type in fields.items():
                if name != "training" and name not in module.weights:
                    try:
                        value = self.state.attribute(handle, name, jit_type)
                        module.attributes[name] = value
                    except ConversionError as error:
                        self.refuse_users(module, name, str(error))
                    except UnicodeDecodeError:
                        reason = f"{name} holds a string that is cut through a letter"
                        self.refuse_users(module, name, reason)
            # Tracing keeps the flag, but fixes the graph whatever it says.
            if "training" in fields or (not traced and handle.hasattr("training")):
                module.training = handle.getattr("training")

    def refuse_users(self, module: Module, attribute: str, reason: str) -> None:
        """Their code goes at once, since no pass could tell what the attribute holds."""
        for function in self.every_function():
            for layer in function.body.walk():
                holder = layer.args[0] if layer.name == attribute else None
                if isinstance(holder, Member) and holder.target is module:
                    self.program.refuse(function, layer, reason)
                    function.only_raise(reason)
                    break

    def function(self, qualified_name: str) -> Function:
        if qualified_name not in self.functions:
            found = self.archive.unit.find_function(qualified_name)
            scope = unmangled(qualified_name).rpartition(".")[0]
            self.functions[qualified_name] = self.read(found, None, scope)
        return self.functions[qualified_name]

    def module_method(
        self, module: Module, name: str, given: Mapping[int, Module] = _NO_MODULES
    ) -> Function:
        """The modules in `given` become members, and are parameters no more."""
        if name not in module.methods:
            method = self.handles[module]._get_method(name)
            bound = {index: self.adopt(module, m) for index, m in given.items()}
            function = self.read(method, module, module.type.name, bound)
            params = enumerate(function.params)
            function.params[:] = [p for index, p in params if index not in given]
            module.methods[name] = function
            self.copied.add((id(self.handles[module]), name))
        return module.methods[name]

    def adopt(self, owner: Module, traced: Module) -> Member:
        """The owner's copy of a shared module. Only one copy has the traced methods."""
        own = copy_under(owner, traced, lambda module: self.is_free(module, traced))
        if own is None:
            name = free_name(owner, traced)
            own = self.module(self.handles[traced], (*owner.path, name))
            owner.children[name] = own
            for module in own.walk():
                module.torch_keys = set()
        return self.standing_for(owner, own, traced)

    def nearest(self, owner: Module, receiver: Member, name: str) -> Member:
        """A trace may call the owner's child under the name that a grandchild has."""
        traced, own = receiver.target, owner.children.get(receiver.path[-1])
        if not (own and outline(own) == outline(traced) and self.is_free(own, traced)):
            return receiver
        nodes = self.handles[traced]._get_method(name).graph.nodes()
        is_traced = any(Source(node.sourceRange()).is_traced for node in nodes)
        return self.standing_for(owner, own, traced) if is_traced else receiver

    def is_free(self, module: Module, traced: Module) -> bool:
        handle = self.handles[module]
        return handle is self.handles[traced] or not handle._method_names()

    def standing_for(self, owner: Module, own: Module, traced: Module) -> Member:
        for module, original in zip(own.walk(), traced.walk()):
            self.handles[module] = self.handles[original]
        return Member(own.path[len(owner.path) :], own.type, own)

    def graph_to_inline(self, module: Module, name: str) -> Any:
        self.inlined.add((module, name))
        return self.handles[module]._get_method(name).graph

    def argument_types(self, module: Module, name: str) -> list[Type]:
        arguments = self.handles[module]._get_method(name).schema.arguments
        return [read_type(argument.type) for argument in arguments]

    def class_method(self, type_: Type, name: str) -> Function:
        owner = self.classes.setdefault(type_.name, ScriptClass(type_))
        if name not in owner.methods:
            found = self.archive.unit.find_function(f"{type_.name}.{name}")
            owner.methods[name] = self.read(found, owner, unmangled(type_.name))
        return owner.methods[name]

    def keep(self, function: Function) -> None:
        function.is_entry = True
        self.program.implicit.append(function)

    def type(self, jit_type: Any) -> Type:
        type_ = read_type(jit_type)
        for part in type_.walk() if type_.args else [type_]:
            if part.kind == "enum" and part.name not in self.program.enums:
                self.program.enums[part.name] = self.archive.enum_members(part.name)
        return type_

    def read(
        self,
        source: Any,
        owner: Any,
        scope: str,
        bound: Mapping[int, Member] = _NO_MODULES,
    ) -> Function:
        schema = source.schema
        returns = self.type(schema.returns[0].type)
        function = Function(source.name, Block(), returns, owner, scope=scope)
        read_graph(source.graph, function, self, bound)
        is_inner = isinstance(owner, Module) and bool(owner.path)
        for index, argument in enumerate(schema.arguments):
            function.keyword_only += argument.kwarg_only
            made_up = is_inner and argument.name.startswith("argument_")
            function.params[index].name = "" if made_up else argument.name
            if argument.has_default_value():
                value = self.state.data(argument.default_value, argument.type)
                function.defaults[index] = value
        return function


def _outer_nodes(handle: Any) -> int:
    """A quick count, to refuse a huge model before it is read."""
    graphs = [handle._get_method(name).graph for name in handle._method_names()]
    return sum(len(nodes_of(graph.block())) for graph in graphs)


def _may_be_entry(module: Module, name: str) -> bool:
    """Torch's own layers carry helper methods that only their `forward` is for."""
    return not module.is_library or name.startswith("forward")
