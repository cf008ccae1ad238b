"""`x2gen ops`: the operators that convert."""

from __future__ import annotations

from fnmatch import fnmatchcase

from x2gen.commands.terminal import Reply
from x2gen.emitters.registry import current


def list_operators(pattern: str = "") -> Reply:
    """`pattern` is a part of the name, or a whole name with wildcards."""
    wanted = pattern.lower() if set(pattern) & set("*?[") else f"*{pattern.lower()}*"
    emitted = {name for (name, _), r in current().operators.items() if r.emitters}
    names = [
        name
        for name in sorted(emitted)
        if not name.startswith("x2gen::")
        and any(fnmatchcase(spelling, wanted) for spelling in _spellings(name))
    ]
    return Reply("\n".join(names) or f"no operator matches {pattern}", names)


def _spellings(name: str) -> list[str]:
    """The in-place form derives from the functional one, so it finds that."""
    short = name.partition("::")[2]
    return [text.lower() for text in (name, short, f"{name}_", f"{short}_")]
