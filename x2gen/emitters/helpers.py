"""The runtime helpers as text: read with `ast`, so Paddle is never imported."""

from __future__ import annotations

import ast
import re
import symtable
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

from x2gen.resources import PACKAGE

# The files are formatted by black, so a definition starts in the first column.
_DEFINITION = re.compile(
    r"^(?:[#@].*\n)*(?:def |class |(?=\w+(?::.*)? = ))(\w+)", re.MULTILINE
)


@dataclass(frozen=True)
class Helper:
    """One top-level definition, with the comments above it."""

    name: str
    text: str

    @cached_property
    def tree(self) -> ast.stmt:
        return ast.parse(self.text).body[0]

    @cached_property
    def mentions(self) -> frozenset[str]:
        """The global names that it reads."""
        return frozenset(global_names(symtable.symtable(self.text, self.name, "exec")))


def global_names(table: symtable.SymbolTable) -> Iterator[str]:
    for symbol in table.get_symbols():
        if symbol.is_global() and symbol.is_referenced() and not symbol.is_assigned():
            yield symbol.get_name()
    for inner in table.get_children():
        yield from global_names(inner)


def split(source: str) -> list[Helper]:
    starts = list(_DEFINITION.finditer(source))
    ends = [match.start() for match in starts[1:]] + [len(source)]
    return [
        Helper(match[1], source[match.start() : end].rstrip())
        for match, end in zip(starts, ends)
    ]


@cache
def built_in_helpers() -> dict[str, Helper]:
    files = sorted((PACKAGE / "runtime").glob("*.py"))
    found = (split(file.read_text(encoding="utf-8")) for file in files)
    return {helper.name: helper for helpers in found for helper in helpers}


def with_dependencies(names: Iterable[str], known: dict[str, Helper]) -> list[Helper]:
    """The named helpers and all that they use, each after what it needs."""
    ordered: dict[str, Helper] = {}
    seen: set[str] = set()

    def visit(name: str) -> None:
        if name not in seen:
            seen.add(name)
            for needed in sorted(known[name].mentions & known.keys()):
                visit(needed)
            ordered[name] = known[name]

    for name in sorted(names):
        visit(name)
    return list(ordered.values())
