"""Read how a branch or a loop was written, from the source text that a file kept."""

from __future__ import annotations

import re
from itertools import takewhile

from x2gen.ir.graph import LOOP, Exit, Form, Layer


def read_form(layer: Layer) -> None:
    text, marked = layer.source.text, layer.source.marked
    if layer.kernel == LOOP:
        if text and not marked.startswith("for "):
            layer.form = Form.COMPREHENSION
    elif re.match(r"(el)?if\b", marked):
        layer.form = Form.STATEMENT
        layer.written_exit = _exit_of_first_branch(*layer.source.lines)
    elif re.search(r"\b(and|or)\b", text) and not marked.startswith("while"):
        layer.form = Form.OPERAND


def _exit_of_first_branch(head: str, *rest: str) -> Exit | None:
    code = [line for line in rest if not line.lstrip().startswith((")", "#"))]
    suite = list(takewhile(lambda line: _indent(line) > _indent(head), code))
    if suite:
        depth = min(map(_indent, suite))
        last = [line.strip() for line in suite if _indent(line) == depth][-1]
        last = suite[-1].strip() if last == "else:" else last
        found = re.match(r"(return|continue)\b", last)
    else:
        found = re.search(r": *(return|continue)\b", head)
    return Exit(found[1]) if found else None


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
