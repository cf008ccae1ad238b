"""Constructor calls as data, and what several of them have in common."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, reduce
from itertools import groupby
from math import inf
from operator import mul
from typing import Any

from x2gen.emitters.expression import Arg, Expr, code, kind_of, name, nn, node, starred
from x2gen.emitters.namespace import Namespace, identifier
from x2gen.ir.program import Setting
from x2gen.ir.schema import REQUIRED
from x2gen.ir.sizes import Resizable, SizeArgument, varies
from x2gen.source.printing import as_formula
from x2gen.source.symbols import union

# Callees that are syntax. `CODE` holds finished text, such as `self.weight`.
LIST, TUPLE, DICT, REPEAT, CODE = "[]", "()", "{}", "*", "code"
_MAX_POSITIONAL, _MOST_PASSED_LAYERS, _MOST_TIMES = 3, 2, 8
_ACTIVATIONS = re.compile(r"(?i)elu|silu|swish|mish|sigmoid|tanh|^identity$")
_WIDTHS = re.compile(
    r"channels|features|^groups|shape|width|^dim_|dim$|index|^size|(?<!kernel)_size"
)


@dataclass(frozen=True)
class Build:
    """A call whose settings hold constants, or more builds."""

    callee: str
    settings: tuple[Setting, ...] = ()
    is_layer: bool = False


def sequence(kind: str, role: str, items: Sequence[Any]) -> Build:
    return Build(kind, tuple(Setting(role, item) for item in items))


def finished(expression: Expr) -> Build:
    return Build(CODE, (Setting("text", ast.unparse(expression.node)),))


def repeated(layer: Build, count: int) -> Build:
    return Build(REPEAT, (Setting("layer", layer), Setting("depth", count)))


def method(receiver: Build, called: str, *settings: Setting) -> Build:
    return Build(f".{called}", (Setting("x", receiver), *settings))


def with_runs(layers: list[Build]) -> list[Build]:
    """Equal layers in a row become one comprehension."""
    found: list[Build] = []
    for _, group in groupby(layers, repr):
        run = list(group)
        is_stock = "." in run[0].callee
        if len(run) > 1 + is_stock:
            found.append(repeated(run[0], len(run)))
        else:
            found += run
    return found


def without_optional_last(
    lists: list[tuple[Setting, ...]],
) -> tuple[list[Build], list[Build | None]]:
    """Lists of layers, and the one layer that only some end in, such as an activation."""
    shortest = min(map(len, lists))
    heads = [Build(LIST, items[:shortest]) for items in lists]
    tails = [[item.value for item in items[shortest:]] for items in lists]
    is_optional = all(len(tail) < 2 and all(v.is_layer for v in tail) for tail in tails)
    if is_optional and any(tails) and all(map(_line_up, _columns(heads))):
        return heads, [tail[0] if tail else None for tail in tails]
    return [Build(LIST, items) for items in lists], []


@dataclass(eq=False)
class Parameter:
    """A constructor argument, with its value in each instance."""

    name: str
    values: list[Any]
    default: Any = REQUIRED
    argument: SizeArgument | None = None  # of the root class, which it passes on

    @cached_property
    def is_whole(self) -> bool:
        return all(kind_of(value) == "int" for value in self.values)

    @property
    def annotation(self) -> Expr:
        found = {ast.unparse(kind.node): kind for kind in map(_annotation, self.values)}
        return union(found[text] for text in sorted(found, key="None".__eq__))


def _annotation(value: Any) -> Expr:
    if not isinstance(value, Build):
        return code(None) if value is None else name(kind_of(value))
    if value.callee.startswith(("paddle.", "ops.parameter", "ops.stored")):
        return dotted("paddle.Tensor")
    containers = {LIST: "list", TUPLE: "tuple", DICT: "dict"}
    return nn.Layer if value.is_layer else name(containers.get(value.callee, "Any"))


def _is_immutable(value: Any) -> bool:
    return not isinstance(value, Build | list | dict)


def _line_up(values: list[Any]) -> bool:
    """Whether the values are the same call, with the same arguments."""
    outlines = {
        (
            (v.callee, *((s.name, repr(s.default), s.keyword) for s in v.settings))
            if isinstance(v, Build) and v.callee != CODE
            else None
        )
        for v in values
    }
    return len(outlines) == 1 and None not in outlines


def _columns(builds: list[Build]) -> list[list[Any]]:
    return [[s.value for s in column] for column in zip(*(b.settings for b in builds))]


def _is_uniform(values: list[Any]) -> bool:
    first = repr(values[0])
    return all(repr(value) == first for value in values[1:])


def _opens(values: list[Any], is_repeated: bool = False) -> bool:
    """Whether the class can make this call itself, given the parts that differ.

    A layer that is passed in cannot be repeated: every copy would be the same object.
    """
    if not _line_up(values):
        return False
    is_repeated |= values[0].callee == REPEAT
    for column in _columns(values):
        is_run = any(isinstance(v, Build) and v.callee == REPEAT for v in column)
        if _is_uniform(column) or all(map(_is_immutable, column)):
            continue
        if (is_repeated or is_run) and not _opens(column, is_repeated):
            return False
    return True


def _passed_layers(values: list[Any]) -> int:
    """How many layers a class must be given, if it makes this call itself."""
    if _is_uniform(values):
        return 0
    if _opens(values):
        return sum(map(_passed_layers, _columns(values)))
    return any(isinstance(value, Build) and value.is_layer for value in values)


def _role(called: str, values: list[Any]) -> str:
    """A name for a parameter that gives this setting."""
    if called == "normalized_shape" and all(isinstance(v, int) for v in values):
        return "num_features"
    kinds = (getattr(value, "callee", "").rpartition(".")[2] for value in values)
    return (
        "activation"
        if called == "layer" and all(map(_ACTIVATIONS.search, kinds))
        else called
    )


def _are_widths(called: str, values: list[Any]) -> bool:
    is_counted = all(type(value) is int and value > 1 for value in values)
    return is_counted and bool(_WIDTHS.search(called))


@dataclass
class Signature:
    """Collects the parameters of one class."""

    namespace: Namespace
    is_root: bool = False
    parameters: list[Parameter] = field(default_factory=list)

    def generalise(self, values: list[Any], setting: Setting, owner: str) -> Any:
        """One value that gives each of `values`, once its parameters are filled in."""
        if len(values) == 1 or _is_uniform(values):
            return self.with_sizes(values[0])
        if known := self.multiple(values, setting) or self.shape(
            values, setting, owner
        ):
            return known
        if not _opens(values) or _passed_layers(values) > _MOST_PASSED_LAYERS:
            return self.parameter(values, setting, owner)
        first = values[0]
        settings = (
            replace(inner, value=self.generalise(column, inner, owner))
            for inner, column in zip(first.settings, _columns(values))
        )
        return replace(first, settings=tuple(settings))

    def multiple(self, values: list[Any], setting: Setting) -> Build | None:
        """A width that is the same multiple of another in every instance."""
        if not _are_widths(setting.name, values):
            return None
        own = [
            p
            for p in self.parameters
            if not p.argument and _are_widths(p.name, p.values)
        ]
        if any(p.values == values for p in own):
            return None
        for known in own:
            ratio, *others = set(map(Fraction, values, known.values))
            if not others and ratio in range(2, _MOST_TIMES + 1):
                return finished(code(int(ratio)) * name(known.name))
            # Two widths are often in some ratio by chance.
            if (
                not others
                and 1 / ratio in range(2, _MOST_TIMES + 1)
                and len({*values}) > 2
            ):
                return finished(name(known.name) // int(1 / ratio))
        return None

    def shape(self, values: list[Any], setting: Setting, owner: str) -> Build | None:
        """Lists of numbers such as `[width, 1, 1]`, which need at most one parameter."""
        if any(type(v) is not list or {*map(type, v)} != {int} for v in values):
            return None
        columns = [list(column) for column in zip(*values)]
        known = [p.values for p in self.parameters]
        new = {
            (*c,)
            for c in columns
            if len({*c}) > 1 and c not in known and not self.multiple(c, setting)
        }
        if len(set(map(len, values))) > 1 or len(new) > 1:
            return None
        role = Setting(
            "size" if setting.name.startswith("shape") else setting.name, None
        )
        items = [self.generalise(column, role, owner) for column in columns]
        return sequence(LIST, setting.name, items)

    def with_sizes(self, value: Any) -> Any:
        """Each size that varies is computed from the arguments that it follows."""
        if isinstance(value, Build):
            settings = (
                replace(s, value=self.with_sizes(s.value)) for s in value.settings
            )
            return replace(value, settings=tuple(settings))
        if not varies(value):
            return value
        above, below = value.quotient
        if not below and len(above) == 1:
            return self.size_argument(above[0])
        quotient = self.product(above)
        return finished(quotient // self.product(below) if below else quotient)

    def product(self, factors: list[int | SizeArgument]) -> Expr:
        terms = (f if isinstance(f, int) else self.size_argument(f) for f in factors)
        return reduce(mul, (code(as_code(term)) for term in terms))

    def size_argument(self, argument: Any) -> Parameter | Build:
        if self.is_root and argument.formula:
            return self.with_sizes(argument.formula)
        known = next((p for p in self.parameters if p.argument == argument), None)
        if not known:
            default = argument.default if self.is_root else REQUIRED
            called, values = self.namespace.take(argument.name), [
                Resizable.of(argument)
            ]
            self.parameters.append(
                known := Parameter(called, values, default, argument)
            )
        return known

    def parameter(self, values: list[Any], setting: Setting, owner: str) -> Parameter:
        if all(map(_is_immutable, values)):
            for known in self.parameters:
                if repr(known.values) == repr(values):
                    return known
        wanted = _role(setting.name, values)
        if identifier(wanted) in self.namespace.taken and not wanted.startswith(owner):
            wanted = f"{owner}_{wanted}"
        default = setting.default
        if not any(repr(value) == repr(default) for value in values):
            default = None if any(value is None for value in values) else REQUIRED
        self.parameters.append(Parameter(self.namespace.take(wanted), values, default))
        return self.parameters[-1]

    @property
    def ordered(self) -> list[Parameter]:
        def place(p: Parameter) -> tuple[bool, float]:
            return p.default is not REQUIRED, p.argument.place if p.argument else inf

        return sorted(self.parameters, key=place)

    def call(self, class_name: str, index: int) -> Build:
        """The call that builds one instance."""
        own = [p for p in self.parameters if p.default is REQUIRED and not p.argument]
        by_name = len(own) > _MAX_POSITIONAL
        settings = []
        for p in self.ordered:
            if p.argument:
                settings.append(Setting(p.name, p.values[0]))
                continue
            by_name |= not p.is_whole
            settings.append(Setting(p.name, p.values[index], p.default, by_name))
        return Build(class_name, tuple(settings), is_layer=True)


def as_code(value: Any) -> Arg:
    if isinstance(value, Parameter):
        return name(value.name)
    if type(value) is float:
        return Expr(as_formula(ast.Constant(value)))
    if not isinstance(value, Build):
        return value
    if value.callee == CODE:
        return name(value.settings[0].value)
    items = [as_code(setting.value) for setting in value.settings]
    if value.callee == LIST:
        is_one_run = len(items) == 1 and isinstance(node(items[0]), ast.Starred)
        return Expr(items[0].node.value) if is_one_run else items
    if value.callee == TUPLE:
        return tuple(items)
    if value.callee == DICT:
        return Expr(ast.Dict([*map(node, items[::2])], [*map(node, items[1::2])]))
    if value.callee == REPEAT:
        times = ast.comprehension(ast.Name("_"), name("range")(items[1]).node, [], 0)
        return starred(ast.ListComp(node(items[0]), [times]))
    positional, keywords = [], {}
    for setting, item in zip(value.settings, items):
        if setting.default is REQUIRED and not setting.keyword:
            positional.append(item)
        elif isinstance(setting.value, Parameter) or repr(setting.value) != repr(
            setting.default
        ):
            keywords[setting.name] = item
    if value.callee.startswith("."):
        return getattr(positional[0], value.callee[1:])(*positional[1:], **keywords)
    return dotted(value.callee)(*positional, **keywords)


def dotted(text: str) -> Expr:
    first, *rest = text.split(".")
    return reduce(
        lambda holder, part: Expr(ast.Attribute(holder.node, part)), rest, name(first)
    )
