"""The text of a pruned helper. What is unchanged keeps its lines, and all its comments."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import takewhile
from typing import Any

import black

from x2gen.source.printing import expression_text
from x2gen.trimming.pruning import edited

_LINE, _INDENT = 88, " " * 4
# With no power, slice, exponent or odd string, black would change only its quotes.
_SETTLED = re.compile(r"(?!.*(?:\w\*\*| \*\* |\[.*:|\de[+-]))(?:[^'\"]|'[\w -]*')*")
_COMMENT = re.compile(r"(  # [^\"']*|  # [^\"]*)$")


def text_of(tree: ast.stmt, source: str) -> str:
    return "\n".join(_Printer(source).statement(tree, ""))


class _Printer:
    def __init__(self, source: str) -> None:
        self.lines = ["", *source.split("\n")]

    def suite(self, body: list[ast.stmt], indent: str) -> Iterator[str]:
        for before, node in zip([None, *body], body):
            if before and ast.FunctionDef in (type(before), type(node)):
                yield ""
            yield from self.statement(node, indent)

    def statement(self, node: Any, indent: str, prefix: str = "") -> Iterator[str]:
        old = getattr(node, "original", node)
        start = getattr(old, "lineno", 0)
        above = takewhile(_is_comment, self.lines[start - 1 : 0 : -1] if start else [])
        yield from (indent + line.strip() for line in [*above][::-1])
        if node is old and start and old.col_offset == len(indent) and not prefix:
            if not self.lines[start].lstrip().startswith("elif"):
                start = min([start, *(d.lineno for d in _decorators(old))])
                yield from self.lines[start : old.end_lineno + 1]
                return
        is_compound = hasattr(node, "body")
        end = old.body[0].lineno - 1 if is_compound else old.end_lineno or 0
        notes = (_COMMENT.search(line) for line in self.lines[start : end + 1])
        note = next((found[0] for found in notes if found), "")
        for line in _formatted(prefix + _head(node), note, _LINE - len(indent)):
            yield indent + line
        if is_compound:
            yield from self.suite(node.body, indent + _INDENT)
        match getattr(node, "orelse", []):
            case [ast.If() as other]:
                yield from self.statement(other, indent, "el")
            case [_, *_] as orelse:
                yield f"{indent}else:"
                yield from self.suite(orelse, indent + _INDENT)


def _decorators(node: ast.stmt) -> list[ast.expr]:
    return getattr(node, "decorator_list", [])


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _bare(node: ast.expr) -> str:
    text = expression_text(node)
    return text[1:-1] if isinstance(node, ast.Tuple) and node.elts[1:] else text


def _head(node: Any) -> str:
    """The statement without the suites in it."""
    match node:
        case ast.Assign(targets, value):
            return " = ".join(map(_bare, [*targets, value]))
        case ast.Return(value) if value:
            return f"return {_bare(value)}"
        case ast.If(test):
            return f"if {expression_text(test)}:"
        case ast.Expr(ast.Constant(str(doc))):
            return f'"""{doc}"""'
        case ast.FunctionDef():
            text = ast.unparse(edited(node, body=[ast.Pass()])).split("\n")[0]
            return re.sub(r"(?<=[\w\]])=", " = ", text)
    if hasattr(node, "body"):
        return ast.unparse(edited(node, body=[ast.Pass()])).split("\n")[0]
    return ast.unparse(node)


@lru_cache(1024)
def _formatted(head: str, note: str, width: int) -> tuple[str, ...]:
    """black takes a millisecond a line, so it sees only those that it may change."""
    if head.startswith('"""'):
        return (head,)
    if len(head + note) <= width and _SETTLED.fullmatch(head):
        return (head.replace("'", '"') + note,)
    before = "if _:\n    pass\n" if head.startswith("elif ") else ""
    after = "\n    pass" if head.endswith(":") else ""
    mode = black.Mode({black.TargetVersion.PY310}, width)
    lines = black.format_str(f"{before}{head}{note}{after}", mode=mode).splitlines()
    return tuple(lines[2 * bool(before) : -1 if after else None])
