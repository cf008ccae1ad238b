"""`x2gen verify`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from x2gen.commands.terminal import Progress, Reply
from x2gen.plugins import loaded
from x2gen.verify.checks import Checks
from x2gen.verify.flow import verify_file
from x2gen.writer.reports import check_page


def verify_package(
    path: Path,
    package: Path,
    checks: Checks,
    plugins: Sequence[Path],
    progress: Progress,
) -> Reply:
    """A model that draws random numbers has passed all the checks that it can."""
    if checks.page:
        check_page(checks.page, package, [path, *plugins, *checks.files])
    with loaded(plugins):
        report = verify_file(path, package, checks, progress)
    return Reply(str(report), report.as_json(), not (report.ok or report.is_random))
