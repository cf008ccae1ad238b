"""What the templates render: finished classes and functions."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field

from x2gen.source.trees import Body


@dataclass
class Formal:
    name: str
    annotation: ast.expr | None = None
    default: ast.expr | None = None


@dataclass
class FunctionSource:
    name: str
    arguments: list[Formal]
    returns: ast.expr
    body: Body
    doc: str = ""
    decorators: list[ast.expr] = field(default_factory=list)


@dataclass
class ClassSource:
    name: str
    base: ast.expr | None
    fields: list[Formal] = field(default_factory=list)
    methods: list[FunctionSource] = field(default_factory=list)
    decorators: list[ast.expr] = field(default_factory=list)
    doc: str = ""  # any text


@dataclass
class ModelSource:
    """The root class is the last."""

    definitions: list[ClassSource | FunctionSource]
    aliases: dict[str, str]
    entries: list[FunctionSource]  # the root's public methods
    defaults: dict[str, ast.expr]  # of arguments, where they are not literals

    @property
    def root(self) -> str:
        return self.definitions[-1].name
