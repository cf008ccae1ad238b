"""`x2gen convert`: convert, verify, and only then put the package in its place."""

from __future__ import annotations

import itertools
import keyword
import re
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from x2gen.commands.terminal import Progress, Result, describe_failure
from x2gen.conversion import Options, write
from x2gen.errors import ConversionError, UsageError
from x2gen.verify.checks import Checks
from x2gen.verify.report import MISMATCHED, NOT_VERIFIED, Report
from x2gen.writer.folder import Stage, replacing_file, staging


def convert_file(
    path: Path,
    target: Path,
    options: Options,
    checks: Checks | None,
    force: bool,
    progress: Progress,
) -> Result:
    """Without `checks`, the package is not verified."""
    with staging(target, force) as stage:
        page = stage.work / "report.html"  # its own place may be inside the target
        missing = write(path, stage.folder, options, progress).missing
        if missing:
            left = f"model.py has functions to fill in, for {', '.join(missing)}"
            report = Report(NOT_VERIFIED, f"{left}. Then run x2gen verify")
        elif checks:
            staged = replace(checks, page=checks.page and page)
            report = _verified(path, stage.folder, staged, progress)
        else:
            report = Report(NOT_VERIFIED, "--no-verify was given")
        is_mismatched = report.verdict == MISMATCHED
        if is_mismatched and stage.is_occupied and not force:
            written = _set_aside(stage)
            head = f"Left {target} as it was. The new package is in {written}"
        else:
            stage.commit()
            written, head = target, f"Wrote {target}"
        if checks and checks.page and page.exists():
            with replacing_file(checks.page) as file:
                shutil.copyfile(page, file)
    hint = _import_hint(written)
    head += ", for debugging only." if is_mismatched else f". {hint}"
    data = {"package": str(written), "hint": hint, "missing": missing}
    return Result(f"{head}\n{report}", data | report.as_json(), is_mismatched)


def _verified(path: Path, folder: Path, checks: Checks, progress: Progress) -> Report:
    """A fault in the check itself does not cost the user the package."""
    from x2gen.verify.flow import verify_file

    try:
        return verify_file(path, folder, checks, progress)
    except (UsageError, ConversionError):
        raise
    except Exception as error:
        return Report(NOT_VERIFIED, describe_failure(error))


def _set_aside(stage: Stage) -> Path:
    """Beside the target, under the first name that holds nothing of the user's."""
    for number in itertools.count(1):
        name = f"{stage.target.name}_mismatched{number if number > 1 else ''}"
        place = stage.shown.parent / name
        with suppress(ConversionError):
            Stage(place, place, force=False).check_replaceable()
            break
    with staging(place, force=False) as aside:
        shutil.copytree(stage.folder, aside.folder, dirs_exist_ok=True)
        aside.commit()
    return place


def _import_hint(target: Path) -> str:
    name = target.absolute().name
    if name.isidentifier() and not keyword.iskeyword(name):
        return f"Use it with: from {name} import load; model = load()"
    better = re.sub(r"\W", "_", name)
    if not better.isidentifier() or keyword.iskeyword(better):
        better = f"model_{better}"
    return f"Python cannot import that name: rename the folder, say to {better}"
