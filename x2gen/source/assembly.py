"""Put the whole of `model.py` together."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from x2gen.emitters.expression import name, node
from x2gen.emitters.language.references import constant
from x2gen.emitters.members import Members
from x2gen.emitters.namespace import identifier
from x2gen.errors import UnsupportedError
from x2gen.ir.graph import Function, Layer
from x2gen.ir.program import LayerClass, Program, ScriptClass
from x2gen.ir.schema import REQUIRED, kernels
from x2gen.ir.types import Type
from x2gen.ir.weights import Weight
from x2gen.source.builds import as_code, dotted
from x2gen.source.class_names import class_names
from x2gen.source.constructors import Constructors
from x2gen.source.definitions import ClassSource, Formal, FunctionSource, ModelSource
from x2gen.source.finishing import finish
from x2gen.source.functions import restore_functions
from x2gen.source.inlining import LINE, inline_values
from x2gen.source.lowering import Draft, lower
from x2gen.source.meanings import Meanings
from x2gen.source.missing import placeholder
from x2gen.source.naming import name_variables
from x2gen.source.polish import polish
from x2gen.source.symbols import Symbols
from x2gen.source.ties import tie_aliases, tie_rest
from x2gen.source.wrapping import unwrapped

_READS_ITEMS = kernels("__getitem__ len prim::ListUnpack")


def assemble(program: Program, members: Members) -> ModelSource:
    """Raises UnsupportedError, with every problem of the program."""
    if program.problems:
        raise UnsupportedError(program.problems)
    return _Assembly(program, members).source


class _Assembly:
    def __init__(self, program: Program, members: Members) -> None:
        self.program, self.members, self.symbols = program, members, Symbols()
        self.constructors = Constructors(members, self.symbols, program.quotients)
        self.meanings = Meanings(program)
        root = program.root
        is_function = root.class_name == "PlaceholderModule"
        self.root_name = self.symbols.namespace.take(
            "Model" if is_function else root.class_name, "Model"
        )
        self.class_names = class_names(program)
        others = {module for c in program.classes for module in c.instances[1:]}
        self.drafts = {
            function: lower(function, self.symbols)
            for function in program.functions(skip=members.is_ready_made)
            if function.owner not in others
        }
        served = {
            self.drafts[method]: len(shared.instances)
            for shared in program.classes
            for method in shared.instances[0].methods.values()
            if method in self.drafts and method.is_traced
        }
        self.drafts |= {d.function: d for d in restore_functions(served, self.symbols)}
        layers = [self.layer_class(shared) for shared in program.classes]
        backwards = {function.backward for function in self.drafts}
        functions = [
            self.py_layer(f, f.backward) if f.backward else self.function(d)
            for f, d in self.drafts.items()
            if f.owner is None and f not in backwards
        ]
        definitions: list[ClassSource | FunctionSource] = [
            *self.placeholders(),
            *self.user_types(),
            *functions,
            *layers,
        ]
        public = {members.method(m) for m in root.methods.values() if m.is_entry}
        entries = [m for m in layers[-1].methods if m.name in public - {"__call__"}]
        self.source = ModelSource(
            definitions, self.symbols.aliases, entries, self.symbols.defaults
        )

    def placeholders(self) -> Iterator[FunctionSource]:
        for operator, (function_name, layer) in self.symbols.missing.items():
            self.program.missing.append(operator)
            self.program.note(
                f"**Unfinished:** `{function_name}()` in `model.py` stands for "
                f"`{operator}`, and raises until you write it."
            )
            yield placeholder(function_name, layer, self.symbols)

    def layer_class(self, shared: LayerClass) -> ClassSource:
        module = shared.instances[0]
        take = self.symbols.namespace.take
        wanted = self.class_names[shared]
        class_name = take(wanted, "Layer") if module.path else self.root_name
        parameters, body = self.constructors.write(shared, class_name)
        arguments = [
            Formal(
                p.name,
                p.annotation.node,
                None if p.default is REQUIRED else node(as_code(p.default)),
            )
            for p in parameters
        ]
        body += tie_aliases(shared.instances, self.members)
        if not module.path:
            ties = tie_rest(self.program, self.members, self.constructors.layer)
            body += finish(self.members, bool(self.constructors.with_stored), ties)
        initialiser = FunctionSource(
            "__init__", [Formal("self"), *arguments], node(None), body
        )
        drafts = [self.drafts[m] for m in module.methods.values() if m in self.drafts]
        for read in (read for draft in drafts for read in draft.settings):
            read.attr = self.constructors.settings[read.attr]
        methods = map(self.function, drafts)
        base = dotted(self.members.container(module) or "nn.Layer")
        if self.program.generation and not module.path:
            base = name("GeneratingLayer")
        is_inherited = len(body) == 1 and ast.unparse(body[0]) == "super().__init__()"
        own = [*methods] if is_inherited else [initialiser, *methods]
        return ClassSource(class_name, base.node, [], own, doc=module.doc)

    def py_layer(self, forward: Function, backward: Function) -> ClassSource:
        self.symbols.functions[backward] = "backward"
        methods = [self.function(self.drafts[f]) for f in (forward, backward)]
        class_name, methods[0].name = methods[0].name, "forward"
        for method in methods:
            method.arguments[0].annotation = None
            method.decorators.append(name("staticmethod").node)
        made = ClassSource(
            class_name, dotted("paddle.autograd.PyLayer").node, [], methods
        )
        made.decorators.append(dotted("ops.AutogradFunction").node)
        return made

    def function(self, draft: Draft) -> FunctionSource:
        function, symbols = draft.function, self.symbols
        is_method = bool(function.owner)
        body = inline_values(draft.body, draft.params, 1 + is_method)
        keywords = draft.params[len(draft.params) - function.keyword_only :]
        body, names = name_variables(
            body, draft.params, keywords, symbols, self.meanings
        )
        body = unwrapped(polish(body), LINE - 4 * (1 + is_method))
        arguments = [Formal("self")] if is_method else []
        for index, argument in enumerate(names, is_method):
            if index == len(function.params) - function.keyword_only:
                arguments.append(Formal("*"))
            annotation = symbols.annotation(function.params[index].type).node
            arguments.append(
                Formal(argument, annotation, self.default(function, index))
            )
        called = (
            self.members.method(function) if is_method else symbols.functions[function]
        )
        return FunctionSource(
            called, arguments, symbols.annotation(function.returns).node, body
        )

    def default(self, function: Function, index: int) -> ast.expr | None:
        if index not in function.defaults:
            return None
        value = function.defaults[index]
        if isinstance(value, list) and _suits_tuple(function, index):
            value = tuple(value)  # `to_static` cannot evaluate a default's name
        if isinstance(value, Weight):
            made = dotted("paddle.to_tensor")(value.values.tolist(), dtype=value.dtype)
        else:
            made = constant(value, self.symbols.user_type)
        if isinstance(value, Weight | list | dict):
            made = self.symbols.shared_default(function.params[index].name, node(made))
        return node(made)

    def user_types(self) -> Iterator[ClassSource]:
        methods: dict[str, list[FunctionSource]] = {}
        for function, draft in self.drafts.items():
            if isinstance(function.owner, ScriptClass):
                self.symbols.user_type(function.owner.type)
                methods.setdefault(function.owner.type.name, []).append(
                    self.function(draft)
                )
        for class_name in self.symbols.exceptions.values():
            yield ClassSource(class_name, name("Exception").node)
        for class_name, type_ in list(self.symbols.types.values()):
            yield self.user_type(class_name, type_, methods.get(type_.name, []))

    def user_type(
        self, class_name: str, type_: Type, methods: list[FunctionSource]
    ) -> ClassSource:
        if type_.kind == "enum":
            members = self.program.enums[type_.name].items()
            fields = [Formal(identifier(k), default=node(v)) for k, v in members]
            return ClassSource(class_name, dotted("enum.Enum").node, fields)
        if type_.kind == "tuple":
            annotations = (self.symbols.annotation(arg).node for arg in type_.args)
            fields = [
                Formal(identifier(f), a) for f, a in zip(type_.fields, annotations)
            ]
            return ClassSource(class_name, name("NamedTuple").node, fields)
        methods.sort(key=lambda method: method.name != "__init__")
        return ClassSource(class_name, None, [], methods)


def _suits_tuple(function: Function, index: int) -> bool:
    """Whether a list parameter's only use is that its numbers are read."""
    param = function.params[index]
    return str(param.type) in ("list[int]", "list[float]") and all(
        isinstance(user, Layer)
        and not user.blocks
        and (user.callees or user.kernel in _READS_ITEMS or not user.schema.plain)
        and all(
            _suits_tuple(callee, place)
            for callee in user.callees
            for place, arg in enumerate(user.args)
            if arg is param
        )
        for user in param.uses
    )
