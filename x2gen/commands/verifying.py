"""`x2gen verify`."""

from __future__ import annotations

from pathlib import Path

from x2gen.commands.terminal import Progress, Result
from x2gen.verify.checks import Checks
from x2gen.verify.flow import verify_file


def verify_package(
    path: Path, package: Path, checks: Checks, progress: Progress
) -> Result:
    """A model that draws random numbers has passed all the checks that it can."""
    report = verify_file(path, package, checks, progress)
    return Result(str(report), report.as_json(), not (report.ok or report.is_random))
