"""`x2gen convert`."""

from __future__ import annotations

import keyword
import re
from pathlib import Path

from x2gen.commands.terminal import Progress, Result
from x2gen.conversion import Options, write
from x2gen.writer.folder import replacing


def convert_file(
    path: Path, target: Path, options: Options, force: bool, progress: Progress
) -> Result:
    with replacing(target, force) as folder:
        missing = write(path, folder, options, progress).missing
    lines = [f"Wrote {target}. {_import_hint(target)}"]
    if missing:
        lines.append(f"Left to fill in, in model.py: {', '.join(missing)}")
    return Result("\n".join(lines), {"package": str(target), "missing": missing})


def _import_hint(target: Path) -> str:
    name = target.resolve().name
    if name.isidentifier() and not keyword.iskeyword(name):
        return f"Load it with: from {name} import load; model = load()"
    better = re.sub(r"\W", "_", name)
    return f"Python cannot import that name: rename the folder to {better}"
