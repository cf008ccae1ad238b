"""Render the templates, and format the result."""

from __future__ import annotations

import ast
import re
import symtable
import textwrap
from collections.abc import Iterable
from functools import cache
from itertools import groupby
from typing import Any

import jinja2

from x2gen.emitters.expression import node
from x2gen.emitters.helpers import global_names
from x2gen.emitters.namespace import IMPORTS
from x2gen.resources import resource
from x2gen.source.printing import expression_text

_THIRD_PARTY = re.compile(r"\w+ (numpy|paddle)")
_USUAL = "model.py definitions statements module.py __init__.py README.md".split()


def _bare(tree: ast.expr) -> str:
    """A tuple needs no brackets at the top of a statement."""
    if isinstance(tree, ast.Tuple) and len(tree.elts) > 1:
        return ", ".join(map(expression_text, tree.elts))
    return expression_text(tree)


def _operator(op: ast.operator) -> str:
    return ast.unparse(ast.BinOp(ast.Name("a"), op, ast.Name("b"))).split()[1]


def _docstring(text: str) -> str:
    """A literal that holds the text, whatever is in it."""
    words = "".join(c if c.isprintable() else " " for c in text).split()
    lines = textwrap.wrap(
        " ".join(words), 80, break_long_words=False, break_on_hyphens=False
    )
    inner = "\n".join(lines).replace("\\", "\\\\")
    inner = re.sub(r'"(?="|\Z)', r'\\"', inner)
    return f'"""{inner}\n"""' if lines[1:] else f'"""{inner}"""'


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(resource("templates")),
        undefined=jinja2.StrictUndefined,
        autoescape=jinja2.select_autoescape(["html.j2"]),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        optimized=False,  # which takes longer than it saves in one conversion
    )
    environment.filters.update(
        code=expression_text,
        bare=_bare,
        docstring=_docstring,
        operator=_operator,
        literal=lambda value: expression_text(node(value)),
        kind=lambda value: type(value).__name__,
    )
    return environment


def compile_templates() -> None:
    """Those that every package needs, for a caller who has time now."""
    for name in _USUAL:
        _environment().get_template(f"{name}.j2")


def render(template: str, **context: Any) -> str:
    return _environment().get_template(f"{template}.j2").render(context)


def python_module(title: str, body: str, postponed: bool = False) -> str:
    """`body` under its docstring and the imports that it needs.

    `postponed` lets annotations name classes that are defined further down.
    """
    table = symtable.symtable(body, "module", "exec")
    own = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_assigned()}
    needed = set(global_names(table)) - own
    sections = _sections(line for name, line in IMPORTS.items() if name in needed)
    if postponed:
        sections.insert(0, ["from __future__ import annotations"])
    return render(
        "module.py",
        title=title,
        imports=sections,
        body=body.strip(),
        raises_base=bool(re.search(r"^ +raise Exception\b", body, re.MULTILINE)),
    )


def _sections(lines: Iterable[str]) -> list[list[str]]:
    def section(line: str) -> int:
        return 2 if line.startswith("from .") else int(bool(_THIRD_PARTY.match(line)))

    return [_joined(list(group)) for _, group in groupby(lines, section)]


def _joined(lines: list[str]) -> list[str]:
    """One line for all that comes from one module."""
    found = []
    for start, group in groupby(lines, lambda line: line.rpartition("import ")[0]):
        names = [line.rpartition("import ")[2] for line in group]
        found += [
            f"{start}import {text}" for text in ([", ".join(names)] if start else names)
        ]
    return found
