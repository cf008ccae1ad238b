"""What the English in a name tells."""

from __future__ import annotations

import re

_PLURAL = r"(\w*(?:ch|sh|x|ias|ss))es|(\w+[^sui])(?<!i[ae])s|(\w+)_list"


def singular(name: str) -> str:
    """Empty where the name shows none. `res` is short for a word."""
    found = name.split("_")[-1] != "res" and re.fullmatch(_PLURAL, name)
    return next(filter(None, found.groups())) if found else ""
