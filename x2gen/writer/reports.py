"""Write what a verification found: `verification.json`, and the `--report` page."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

from x2gen.errors import ConversionError
from x2gen.files.replacing import Kept, check_output, replacing_files
from x2gen.files.seals import BLANK_SEAL, seal, write_json
from x2gen.writer.manifest import MANIFEST, VERIFICATION, WEIGHTS, is_as_generated

_CODE = "__init__.py", "model.py", "_ops.py", "_weights.py", "generation.py"
_PACKAGE_NAMES = ".", *_CODE, "README.md", WEIGHTS, MANIFEST, VERIFICATION


def write_verdict(package: Path, verdict: dict[str, Any]) -> list[Kept]:
    is_own = partial(is_as_generated, name=VERIFICATION, hashes={})
    with replacing_files(package / VERIFICATION, is_own=is_own) as replacement:
        write_json(replacement.new[0], verdict)
    return replacement.kept


def check_page(page: Path, package: Path, inputs: Iterable[Path]) -> None:
    """Before the work. The package need not exist yet."""
    is_html = page.suffix.lower() in (".html", ".htm")
    check_output(
        page, "HTML page", lambda head: is_html or b"<!DOCTYPE html>" in head, inputs
    )
    place, folder = (Path(os.path.realpath(path)) for path in (page, package))
    if any((folder / name).is_relative_to(place) for name in _PACKAGE_NAMES):
        raise ConversionError(f"the package needs the name {page}: choose another")


def write_page(page: Path, html: str) -> list[Kept]:
    with replacing_files(page) as replacement:
        (new,) = replacement.new
        sealed = f"{html}<!-- {BLANK_SEAL} -->\n"
        new.write_bytes(sealed.encode("utf-8", "backslashreplace"))
        seal(new)
    return replacement.kept
