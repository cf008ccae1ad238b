"""The package that is exported: running a step on it, and naming a place in it."""

from __future__ import annotations

import ast
import os
import re
import shlex
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from x2gen.errors import ConversionError
from x2gen.verify.process import Ended, run_worker

_SECONDS = 600
_FRAME = re.compile(r'File "(.*)", line (\d+)')


@dataclass
class Package:
    folder: Path  # as the user spelled it
    python: str  # the one that runs Paddle

    def run(self, task: str, job: dict[str, Any], python: str | None = None) -> Ended:
        job = {"package": str(self.folder.resolve()), **job}
        ended = run_worker(
            f"deploy.worker.{task}", job, python or self.python, _SECONDS
        )
        if os.environ.get("X2GEN_DEBUG"):
            print(ended.output, end="", file=sys.stderr)
        return ended

    @cached_property
    def code(self) -> str:
        file = self.folder / "model.py"
        return file.read_text("utf-8", "replace") if file.is_file() else ""

    def at(self, line: int | None) -> str:
        """What follows a message, to name its place."""
        if not line:
            return ""
        text = "".join(self.code.split("\n")[line - 1 : line]).strip()
        return f"\n  {self.folder / 'model.py'}, line {line}: {text}"

    def fault(self, ended: Ended) -> str:
        """Why a step failed, and where; empty if it did not."""
        for raised in ended.said("raised"):
            return raised["error"] + self.at(raised["line"])
        if not ended.death:
            return ""
        origins = {k: v for found in ended.said("origins") for k, v in found.items()}
        frames = ((file, int(line)) for file, line in _FRAME.findall(ended.output))
        line = next((origins[frame] for frame in frames if frame in origins), None)
        return f"the process {ended.death}{self.at(line or ended.line)}"

    def line_that_sets(self, attributes: list[str]) -> int | None:
        """The first one in a `forward`, or else outside a constructor."""
        names = "|".join(map(re.escape, attributes))
        found = [
            (method.name != "forward", node.lineno)
            for method in ast.walk(ast.parse(self.code))
            if isinstance(method, ast.FunctionDef) and method.name != "__init__"
            for node in ast.walk(method)
            if isinstance(getattr(node, "ctx", None), ast.Store)
            and isinstance(node, ast.Attribute | ast.Subscript)
            and re.search(rf"\.({names})\b", ast.unparse(node))
        ]
        return min(found)[1] if found else None


def require_tools(ended: Ended, python: str, requirements: str) -> None:
    if not ended.said("has_tools"):
        raise ConversionError(
            f"{python} cannot load the tools for this format: it {ended.death}. Name "
            "another environment with --python, or install them:\n"
            f"  {shlex.quote(python)} -m pip install {requirements}"
        )
