"""Write `__init__` for a group of instances, and the call that builds each."""

from __future__ import annotations

import ast
from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from typing import Any

from x2gen.emitters.expression import Expr, assign, compare, name, statement
from x2gen.emitters.language.references import constant
from x2gen.emitters.members import (
    LAYER_LIST,
    SELF,
    SEQUENTIAL,
    Members,
    is_parameter_list,
)
from x2gen.emitters.namespace import (
    BUILTINS,
    IMPORTS,
    LAYER_NAMES,
    Namespace,
    identifier,
)
from x2gen.errors import ConversionError
from x2gen.ir.program import EnumMember, LayerClass, Module, Record, Setting
from x2gen.ir.sizes import Resizable, varies
from x2gen.ir.weights import Weight
from x2gen.source import builds
from x2gen.source.builds import Build, Parameter, Signature, as_code, sequence
from x2gen.source.starts import STORED, starts
from x2gen.source.symbols import Symbols
from x2gen.source.trees import Body

_HANDING_ON = ("super().__init__(*layers)", "super().__init__(layers)")


class Constructors:
    """Classes are given children first, so the calls that a class makes are known."""

    def __init__(
        self, members: Members, symbols: Symbols, quotients: list[Resizable]
    ) -> None:
        self.members, self.symbols, self.quotients = members, symbols, quotients
        self.with_stored: set[Module] = set()  # which read a buffer from the package
        self.calls: dict[Module, Build] = {}
        self.settings: dict[str, str] = {}  # the attribute of each, in the last class

    def write(
        self, shared: LayerClass, class_name: str
    ) -> tuple[list[Parameter], Body]:
        modules = shared.instances
        first = modules[0]
        names = {k: v for m in modules for k, v in self.members.names(m).items()}
        reserved = [*BUILTINS, *IMPORTS, *self.symbols.namespace.taken, "self", "_"]
        signature = Signature(Namespace(reserved), is_root=not first.path)

        def common(role: str, values: list[Any]) -> Any:
            return signature.generalise(values, Setting(role, None), role)

        body: Body = self.base_call(modules, signature)
        children = {child: None for module in modules for child in module.children}
        own, nested = set(modules), dict[Parameter, list[Module | None]]()
        for child in [] if self.members.container(first) else children:
            found = [m.children.get(child) for m in modules]
            if own.isdisjoint(found):
                made = common(names[child], [m and self.layer(m) for m in found])
            else:  # its calls are known once the signature is
                layers = [m and Build(class_name, is_layer=True) for m in found]
                made = signature.parameter(layers, Setting(names[child], None), "")
                nested[made] = found
            body.append(_set(names[child], made))
        weights = {k: w for module in modules for k, w in module.weights.items()}
        for key, weight in weights.items():
            holders = [module for module in modules if key in module.weights]
            started = dict(zip(holders, starts(holders, key)))
            made = common(names[key], list(map(started.get, modules)))
            self.with_stored.update(m for m in holders if started[m].callee == STORED)
            if weight.is_parameter:
                body.append(_set(names[key], made))
            else:
                body.append(statement(SELF.register_buffer(names[key], as_code(made))))
        for key in first.attributes:
            if key not in shared.settings:
                values = [self.data(m.attributes[key], m, key) for m in modules]
                body.append(_set(names[key], common(names[key], values)))
        methods = map(self.members.method, first.methods.values())
        held = [name for name in names.values() if name not in shared.settings]
        free = Namespace([*LAYER_NAMES, *held, *methods])
        for key in shared.settings:
            role = "size" if key.startswith("size_") else key
            made = common(role, [module.attributes[key] for module in modules])
            # A size that builds a layer too is better called as that argument is.
            is_argument = role == "size" and isinstance(made, Parameter)
            plain = "width" if role == "size" and varies(first.attributes[key]) else key
            self.settings[key] = free.take(made.name if is_argument else plain)
            body.append(_set(self.settings[key], made))
        if not body[1:] and ast.unparse(body[0]) in _HANDING_ON:
            for module in modules:  # the base's own constructor does that
                self.calls[module] = replace(self.container(module), callee=class_name)
            return [], [statement(_initialise())]
        for index, module in sorted(enumerate(modules), key=lambda e: -len(e[1].path)):
            for parameter, found in nested.items():
                parameter.values[index] = (inner := found[index]) and self.layer(inner)
            self.calls[module] = signature.call(class_name, index)
        checks = [] if first.path else self.checks(signature)
        return signature.ordered, [*body[:1], *checks, *body[1:]]

    def checks(self, signature: Signature) -> Body:
        """A size that is shared out must leave no remainder."""
        found: dict[str, ast.expr] = {}
        quotients = {repr(size.quotient): size.quotient for size in self.quotients}
        for quotient in quotients.values():
            if any(_implies(other, quotient) for other in quotients.values()):
                continue
            above, below = map(signature.product, quotient)
            whole, part = ast.unparse(above.node), ast.unparse(below.node)
            found[f"{whole} must be a multiple of {part}"] = (above % below).node
        return [
            ast.If(test, [ast.Raise(name("ValueError")(text).node, None)], [])
            for text, test in found.items()
        ]

    def base_call(self, modules: list[Module], signature: Signature) -> Body:
        if not self.members.container(modules[0]):
            return [statement(_initialise())]
        calls = [self.container(module) for module in modules]
        role = Setting("layers", None)
        if calls[0].callee != SEQUENTIAL:
            given = [call.settings[0].value for call in calls]
            made = signature.generalise(given, role, "layer")
            return [statement(_initialise(as_code(made)))]
        lists, last = builds.without_optional_last([c.settings for c in calls])
        items = as_code(signature.generalise(lists, role, "layer"))
        items = items if isinstance(items, list) else [ast.Starred(items.node)]
        body: Body = [statement(_initialise(*items))]
        if last:
            layer = as_code(signature.parameter(last, Setting("last", None), "last"))
            is_given = compare(layer, ast.IsNot, None).node
            body.append(ast.If(is_given, [statement(SELF.append(layer))], []))
        return body

    def layer(self, module: Module) -> Build:
        if module.stock:
            return Build(module.stock.name, tuple(module.stock.settings), is_layer=True)
        if is_parameter_list(module):
            return self.parameter_lists[module]
        return self.calls.get(module) or self.container(module)

    @cached_property
    def parameter_lists(self) -> dict[Module, Build]:
        """Those in one place of one class start alike, so that no value is an argument."""
        peers: dict[object, list[Module]] = defaultdict(list)
        for holder in self.members.root.walk():
            for key, child in holder.children.items():
                if is_parameter_list(child):
                    place = "" if holder.is_numbered else key
                    peers[holder.type, place, len(child.weights)].append(child)
        found = {}
        for modules in peers.values():
            columns = (starts(modules, key) for key in modules[0].weights)
            for module, made in zip(modules, zip(*columns)):
                items = sequence(builds.LIST, "parameter", builds.with_runs([*made]))
                settings = (Setting("parameters", items),)
                found[module] = Build("nn.ParameterList", settings, is_layer=True)
        return found

    def container(self, module: Module) -> Build:
        kind = self.members.container(module) or LAYER_LIST
        layers = {key: self.layer(child) for key, child in module.children.items()}
        if module.is_numbered:
            items = sequence(
                builds.LIST, "layer", self.runs(module, [*layers.values()])
            )
        elif kind == SEQUENTIAL:
            pairs = [
                Build(builds.TUPLE, (Setting("name", key), Setting(key, layer)))
                for key, layer in layers.items()
            ]
            items = sequence(builds.LIST, "layer", pairs)
        else:
            items = sequence(
                builds.DICT, "layer", [p for pair in layers.items() for p in pair]
            )
        settings = items.settings if kind == SEQUENTIAL else (Setting("layers", items),)
        return Build(kind, settings, is_layer=True)

    def runs(self, module: Module, layers: list[Build]) -> list[Build]:
        """The package holds no constants for a block that it did not have."""
        is_one_run = len(set(map(repr, layers))) == 1
        if module.depth and is_one_run and self.with_stored.isdisjoint(module.walk()):
            return [builds.repeated(layers[0], module.depth)]
        return builds.with_runs(layers)

    def data(self, value: Any, module: Module, role: str) -> Any:
        if isinstance(value, Weight):
            key = next(key for key, weight in module.weights.items() if weight is value)
            return builds.finished(self.members.step(SELF, module, key))
        if isinstance(value, EnumMember):
            return builds.finished(constant(value, self.symbols.user_type))
        if isinstance(value, Record):
            return self.record(value, module, role)
        if isinstance(value, dict):
            parts = [self.data(p, module, role) for pair in value.items() for p in pair]
            return sequence(builds.DICT, role, parts)
        if not isinstance(value, list | tuple):
            if not isinstance(value, int | float | complex | str | None):
                raise ConversionError(
                    f"{module.label}.{role} holds a {type(value).__name__}"
                )
            return value
        items = [self.data(item, module, role) for item in value]
        if isinstance(value, tuple) and not any(
            isinstance(item, Build) for item in items
        ):
            return value
        return sequence(
            builds.LIST if type(value) is list else builds.TUPLE, role, items
        )

    def record(self, record: Record, module: Module, role: str) -> Build:
        class_name = self.symbols.user_type(record.type)
        fields = [
            Setting(identifier(key), self.data(item, module, key), keyword=True)
            for key, item in record.fields.items()
        ]
        if record.type.kind == "tuple":
            return Build(ast.unparse(class_name.node), tuple(fields))
        return Build(
            "ops.restore", (Setting("kind", builds.finished(class_name)), *fields)
        )


def _implies(first: tuple[list, list], second: tuple[list, list]) -> bool:
    """A multiple of 16 is one of 4."""
    match first[1], second[1]:
        case [int(large)], [int(small)] if first[0] == second[0]:
            return large > small and not large % small
    return False


def _initialise(*given: Any) -> Expr:
    return Expr(ast.Attribute(name("super")().node, "__init__"))(*given)


def _set(attribute: str, value: Any) -> ast.stmt:
    return assign(ast.Attribute(SELF.node, attribute), as_code(value))
