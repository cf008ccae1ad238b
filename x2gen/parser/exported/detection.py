"""Tell a `torch.export` file from others, without loading it."""

from __future__ import annotations

import zipfile
from pathlib import Path

from x2gen.files.archives import zip_file

# The second is the mark of files from PyTorch 2.7 and before.
_MARKS = {"archive_format", "serialized_exported_program.json"}


def is_exported(path: Path) -> bool:
    try:
        with zip_file(path) as archive:
            return any(n.split("/", 1)[-1] in _MARKS for n in archive.namelist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):
        with path.open("rb") as file:
            return path.suffix == ".pt2" and file.read(2) in (b"PK", b"")
    except OSError:
        return False
