"""`x2gen convert`: convert, verify, and only then put the package in its place."""

from __future__ import annotations

import itertools
import os
import shutil
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from x2gen.capture.examples import Live
from x2gen.commands.models import Opened
from x2gen.commands.terminal import Progress, Reply, describe_failure
from x2gen.conversion import Options, write
from x2gen.errors import ConversionError, UsageError
from x2gen.files.replacing import Kept, replacing_files
from x2gen.ir.program import Program
from x2gen.verify.checks import Checks
from x2gen.verify.report import MISMATCHED, NOT_VERIFIED, Report
from x2gen.writer.folder import Stage, staging
from x2gen.writer.import_names import import_hint
from x2gen.writer.reports import check_page


def convert_file(
    model: Opened,
    target: Path,
    options: Options,
    checks: Checks | None,
    force: bool,
    progress: Progress,
) -> Reply:
    """Without `checks`, the package is not verified."""
    inputs = [*model.files, *map(Path, options.plugins)]
    if checks and checks.page:
        check_page(checks.page, target, inputs)
    with staging(target, force, inputs) as stage:
        page = stage.work / "report.html"  # its own place may be inside the target
        program = write(model.source, stage.folder, options, progress)
        missing, unconverted = program.missing, program.unconverted
        if missing:
            left = f"model.py has functions to fill in, for {', '.join(missing)}"
            report = Report(NOT_VERIFIED, f"{left}. Then run x2gen verify")
        elif checks:
            staged = replace(checks, page=checks.page and page)
            report = _verified(model.source, stage.folder, staged, progress, program)
        else:
            report = Report(NOT_VERIFIED, "--no-verify was given")
        is_mismatched = report.verdict == MISMATCHED
        if is_mismatched and stage.is_occupied and not force:
            written, kept = _set_aside(stage)
            head = f"Left {target} as it was. The new package is in {written}"
        else:
            kept = stage.commit()
            written, head = target, f"Wrote {target}"
        if checks and checks.page and page.exists():
            with replacing_files(checks.page) as replacement:
                shutil.copyfile(page, *replacement.new)
            kept += replacement.kept
    report.notes += [*model.notes, *(f"{file}." for file in kept)]
    hint = import_hint(written)
    head += ", for debugging only." if is_mismatched else f". {hint}"
    head = "\n".join([head, *unconverted.values()])
    data = {
        "package": str(written),
        "hint": hint,
        "missing": missing,
        "unconverted": unconverted,
    }
    return Reply(f"{head}\n{report}", data | report.as_json(), is_mismatched)


def _verified(
    source: Path | Live,
    folder: Path,
    checks: Checks,
    progress: Progress,
    program: Program,
) -> Report:
    """A fault in the check itself does not cost the user the package."""
    from x2gen.verify.flow import verify_file

    try:
        return verify_file(source, folder, checks, progress, program)
    except (UsageError, ConversionError):
        raise
    except Exception as error:
        return Report(NOT_VERIFIED, describe_failure(error))


def _set_aside(stage: Stage) -> tuple[Path, list[Kept]]:
    """Beside the target, under the first name that holds nothing of the user's."""
    for number in itertools.count(1):
        name = f"{stage.target.name}_mismatched{number if number > 1 else ''}"
        place = stage.shown.parent / name
        with suppress(ConversionError):
            Stage(place, place, force=False).check_replaceable()
            if place.is_dir() or not os.path.lexists(place):
                break
    with staging(place, force=False) as aside:
        shutil.copytree(stage.folder, aside.folder, dirs_exist_ok=True)
        return place, aside.commit()
