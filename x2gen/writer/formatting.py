"""Format generated code with black."""

from __future__ import annotations

import re
from itertools import groupby

import black

_MODE = black.Mode(target_versions={black.TargetVersion.PY310})
_WORD = re.compile(r"'(\w*)'")
# A short assignment, `return` or call of a method, with no power or exponent, no string
# but a word, and no slice but between words: black would change only its quotes.
_SETTLED = re.compile(
    r"(?!.*(?:\*\*|\de\+|,[)\]]))"
    r"( +)(?:\w[\w.]*(?:, \w+)* = \w|self\.\w+\(|return \w)"
    r"(?:[\w .,()\[\]=+*/@<>&|~-]|'\w*'"
    r"|(?:(?<=\[)|(?<=, ))(?:-?\w+)?(?::(?:-?\w+)?){1,2}(?=[,\]]))*",
    re.ASCII,
)


def formatted(text: str) -> str:
    """black takes a millisecond a line, so it sees one for each run of settled lines."""
    marker = "_settled"
    while marker in text:
        marker += "_"
    runs: list[str] = []
    shown: list[str] = []
    for indent, lines in groupby(text.split("\n"), _settled_indent):
        if indent:
            shown.append(f"{indent}{marker}{len(runs)}")
            runs.append(_WORD.sub(r'"\1"', "\n".join(lines)))
        else:
            shown += lines
    result = black.format_str("\n".join(shown), mode=_MODE)
    return re.sub(rf" +{marker}(\d+)", lambda found: runs[int(found[1])], result)


def _settled_indent(line: str) -> str:
    found = len(line) <= _MODE.line_length and _SETTLED.fullmatch(line)
    return found[1] if found else ""
