"""Which names a package's folder may have, and how it is imported."""

from __future__ import annotations

import keyword
import os
import re
import sys
from pathlib import Path

from x2gen.errors import ConversionError

# What importing Paddle imports, then what x2gen does. A fixed list, since the package
# may run in another environment than this one.
_LIBRARIES = frozenset("""
    paddle numpy safetensors PIL google httpx idna networkx opt_einsum packaging
    setuptools tqdm typing_extensions
    x2gen black click filelock jinja2 sympy torch
""".split())


def check_not_taken(folder: Path) -> None:
    """Of two modules with one name, Python finds only one, and both are needed."""
    name = _name(folder)
    if name in _LIBRARIES or name in sys.stdlib_module_names or name == "__main__":
        raise ConversionError(
            f"a package called {name} cannot be imported, since it would hide the "
            f"module {name} or be hidden by it: choose another name, such as "
            f"{folder.parent / f'{name}_model'}"
        )


def import_hint(folder: Path) -> str:
    """A name that is no identifier does no harm, and `x2gen export` takes it."""
    name = _name(folder)
    if name.isidentifier() and not keyword.iskeyword(name):
        return f"Use it with: from {name} import load; model = load()"
    better = re.sub(r"\W", "_", name)
    if not better.isidentifier() or keyword.iskeyword(better):
        better = f"model_{better}"
    return f"Python cannot import that name: rename the folder, say to {better}"


def _name(folder: Path) -> str:
    return os.path.basename(os.path.abspath(folder))
