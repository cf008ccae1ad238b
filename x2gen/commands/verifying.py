"""`x2gen verify`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from x2gen.commands.models import Opened
from x2gen.commands.terminal import Progress, Reply
from x2gen.plugins import loaded
from x2gen.verify.checks import Checks
from x2gen.verify.flow import verify_file
from x2gen.writer.reports import check_page


def verify_package(
    model: Opened,
    package: Path,
    checks: Checks,
    plugins: Sequence[Path],
    progress: Progress,
) -> Reply:
    """A model that draws random numbers has passed all the checks that it can."""
    if checks.page:
        check_page(checks.page, package, [*model.files, *plugins])
    with loaded(plugins):
        report = verify_file(model.source, package, checks, progress)
    report.notes += model.notes
    return Reply(str(report), report.as_json(), not (report.ok or report.is_random))
