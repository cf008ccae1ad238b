"""What each module becomes, and how code spells its children, weights and methods."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from x2gen.emitters.expression import Expr
from x2gen.emitters.namespace import LAYER_NAMES, Namespace, identifier
from x2gen.ir.graph import Function
from x2gen.ir.program import Module, Program

SELF = Expr(ast.Name("self"))
SEQUENTIAL, LAYER_LIST, LAYER_DICT = "nn.Sequential", "nn.LayerList", "nn.LayerDict"


class Members:
    def __init__(self, program: Program) -> None:
        self.root = program.root
        self._names: dict[Module, dict[str, str]] = {}
        self._containers: dict[Module, str | None] = {}

    def container(self, module: Module) -> str | None:
        """The Paddle container that holds the children, or that its class extends."""
        if module not in self._containers:
            self._containers[module] = _container(module)
        return self._containers[module]

    def inherits_forward(self, module: Module) -> bool:
        return module.is_chain and self.container(module) == SEQUENTIAL

    def is_ready_made(self, function: Function) -> bool:
        """Whether Paddle has the method, so that it is not written."""
        owner = function.owner
        if not isinstance(owner, Module) or not owner.path:
            return False
        is_inherited = function.name == "forward" and self.inherits_forward(owner)
        return bool(owner.stock) or is_inherited

    def has_class(self, module: Module) -> bool:
        if module.stock or is_parameter_list(module):
            return False
        if module is self.root or not (module.is_library and self.container(module)):
            return True
        methods = len(module.methods) - self.inherits_forward(module)
        return bool(methods or module.weights or module.attributes)

    def names(self, module: Module) -> dict[str, str]:
        """The attribute name of each child, weight and attribute."""
        if module not in self._names:
            methods = (self.method(method) for method in module.methods.values())
            namespace = Namespace(LAYER_NAMES.union(methods))
            children = [] if self.container(module) else module.children
            wanted = [*children, *module.aliases, *module.weights, *module.attributes]
            # Names that are fine as they are come first, so that they stay.
            wanted.sort(
                key=lambda name: identifier(name) != name or name in LAYER_NAMES
            )
            prefixes = dict.fromkeys(children, "layer")
            self._names[module] = {
                name: namespace.take(name, prefixes.get(name, "item"))
                for name in wanted
            }
        return self._names[module]

    def method(self, function: Function) -> str:
        owner, name = function.owner, identifier(function.name, "method")
        if not isinstance(owner, Module) or name == "forward":
            return name
        forwards = [other for other in owner.methods if other.startswith("forward")]
        is_overload = owner.is_library or name.startswith("forward__")
        if owner.path and is_overload and forwards == [name]:
            return "forward"
        return f"{name}_" if name in LAYER_NAMES and not function.is_entry else name

    def step(self, holder: Expr, module: Module, name: str) -> Expr:
        if name in module.children and self.container(module):
            return holder[int(name) if module.is_numbered else name]
        for part in self.keys(module, name)[0].split("."):
            is_index = part.isdigit()
            holder = (
                holder[int(part)]
                if is_index
                else Expr(ast.Attribute(holder.node, part))
            )
        return holder

    def access(self, holder: Expr, module: Module, path: tuple[str, ...]) -> Expr:
        for name in path:
            holder = self.step(holder, module, name)
            module = module.children.get(name, module)
        return holder

    def keys(self, module: Module, name: str) -> list[str]:
        """What Paddle calls a member in a `state_dict`; nothing if it is dropped."""
        if module.stock:
            return module.stock.renamed.get(name, [name])
        return [
            name if is_parameter_list(module) else self.names(module).get(name, name)
        ]

    def prefixes(self, top: Module | None = None) -> Iterator[tuple[Module, str]]:
        """Each module, with the start of its keys in Paddle's `state_dict`."""

        def visit(module: Module, prefix: str) -> Iterator[tuple[Module, str]]:
            yield module, prefix
            for name, child in module.children.items():
                yield from visit(child, f"{prefix}{self.keys(module, name)[0]}.")

        return visit(top or self.root, "")


def is_parameter_list(module: Module) -> bool:
    weights = module.weights
    if "0" not in weights or not module.path:
        return False
    has_more = module.children or module.methods or module.attributes or module.aliases
    is_numbered = list(weights) == [str(n) for n in range(len(weights))]
    return (
        is_numbered and not has_more and all(w.is_parameter for w in weights.values())
    )


def _container(module: Module) -> str | None:
    if module.stock or not module.children:
        return None
    if module.is_chain and (module.is_numbered or _has_plain_keys(module)):
        return SEQUENTIAL
    if module.is_numbered:
        return SEQUENTIAL if module.class_name == "Sequential" else LAYER_LIST
    is_dict = module.is_library and module.class_name == "ModuleDict"
    # Its parent calls the children one by one.
    is_dict |= (
        module.is_library and module.class_name == "Sequential" and not module.methods
    )
    is_dict |= module.is_series
    return LAYER_DICT if is_dict and _has_plain_keys(module) else None


def _has_plain_keys(module: Module) -> bool:
    """Whether every child can be a key of a Paddle container."""
    return all(name not in LAYER_NAMES and "." not in name for name in module.children)
