"""Verify a package: find inputs, run both sides, and reach a verdict."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from itertools import chain, islice
from pathlib import Path
from typing import Any

import torch

from x2gen.capture.examples import Live
from x2gen.files.hashes import file_hash
from x2gen.harness.comparison import Finding, Tolerance, compare, has_nan
from x2gen.harness.process import Ended
from x2gen.harness.spec import TensorSpec
from x2gen.harness.values import Array
from x2gen.harness.wire import Started
from x2gen.ir import dtypes
from x2gen.ir.program import Program
from x2gen.parser.limits import room_to_nest
from x2gen.verify.arguments import NoInputs
from x2gen.verify.checks import Checks
from x2gen.verify.coverage import unreached
from x2gen.verify.divergence import Alignment
from x2gen.verify.gradients import check_gradients
from x2gen.verify.messages import ModelCall, Returned
from x2gen.verify.page import render_page
from x2gen.verify.quantised import allowances
from x2gen.verify.reference import Outcome, Rejected
from x2gen.verify.report import (
    MISMATCHED,
    NOT_VERIFIED,
    RANDOM,
    VERIFIED,
    Divergence,
    Report,
)
from x2gen.verify.session import Session, failure_of
from x2gen.verify.stored import differing_weights
from x2gen.verify.synthesis import run_plan
from x2gen.writer.manifest import WEIGHTS, edited_files
from x2gen.writer.reports import write_page

# A difference is put down to rounding if PyTorch's own is within this factor of it.
_SENSITIVITY = 10
_STILL_CLOSE = 1e-3
_CHECK = re.compile(r"ValueError: .*the model was exported for")


@room_to_nest()
def verify_file(
    source: Path | Live,
    package: Path,
    checks: Checks,
    progress: Callable[[str], None] = lambda stage: None,
    converted: Program | None = None,
) -> Report:
    """`converted` is given where the package has only just been written from it."""
    progress("finding inputs")
    with _silenced():
        session = Session(source, package, checks, converted)
    with session:
        with _silenced():
            verification = _Verification(session, progress)
        if not converted:
            verification.check_changes(source)
        return _finished(verification)


def _finished(verification: _Verification) -> Report:
    session, report = verification.session, verification.report
    if found := report.divergence:
        found.code = session.package.code_at(found.line)
        found.built_code = session.package.code_at(found.built_line)
    report.record(session.package.folder)
    if session.checks.page:
        verification.progress("writing the report")
        page = ""
        with _silenced(), report.aside("writing the report"):
            page = render_page(report, session, verification.aligned())
        if page:
            report.notes += (
                f"{kept}." for kept in write_page(session.checks.page, page)
            )
    return report


@contextmanager
def _silenced() -> Iterator[None]:
    """The model runs many times, and what it prints or warns of is no result."""
    with open(os.devnull, "w", errors="ignore") as nowhere, redirect_stdout(nowhere):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield


class _Verification:
    def __init__(self, session: Session, progress: Callable[[str], None]) -> None:
        self.session, self.progress = session, progress
        self.report = Report(NOT_VERIFIED)
        self.outcomes: list[Outcome] = []
        self.alignment: Alignment | None = None
        self.is_recordable = False
        self.refused: dict[str, str] = {}  # calls at sizes that the package rules out
        self.run_pytorch()
        if self.outcomes:
            progress("running Paddle")
            self.run_paddle()
        if session.checks.gradients and (self.report.ok or self.report.is_random):
            progress("comparing gradients")
            check_gradients(session, self.outcomes, self.report)

    def run_paddle(self) -> None:
        ended = self.replay_accepted()
        session, report = self.session, self.report
        first, note = self.findings(ended), ""
        if ended.said(Started) and (ended.failure or _differ(first)):
            with self.report.aside("finding what the results were computed in"):
                self.outcomes = session.with_precisions(self.outcomes)
        calls = self.findings(ended)
        with self.report.aside("allowing for quantisation"):
            others = allowances(session, self.outcomes)
            while (
                _differ(calls) and not ended.failure and (found := next(others, None))
            ):
                ended = session.replay(found[0])
                self.outcomes, note = found
                calls = self.findings(ended)
        self.judge(ended, calls)
        if report.ok and note:
            self.measure(first)
            report.notes.append(note)

    def replay_accepted(self) -> Ended:
        """A package's free sizes may have conditions, which its module lacks."""
        while True:
            ended = self.session.replay(self.outcomes)
            last = self.outcomes[len(ended.said(Returned)) :][:1]
            if not (last and last[0].call.is_resized and _CHECK.match(ended.failure)):
                return ended
            self.refused[_described(last[0].call)] = ended.failure.partition(": ")[2]
            self.session.reference.reload()
            self.report, self.outcomes = Report(NOT_VERIFIED), []
            self.run_pytorch()

    def findings(self, ended: Ended) -> list[list[Finding]]:
        """For each call that the package answered."""
        pairs = zip(ended.said(Returned), self.outcomes)
        return [_compared(got, want, self.session.tolerance) for got, want in pairs]

    def measure(self, calls: list[list[Finding]]) -> None:
        findings = [Finding(), *chain(*calls)]
        self.report.absolute_error = max(finding.absolute for finding in findings)
        self.report.relative_error = max(finding.relative for finding in findings)

    def run_pytorch(self) -> None:
        session, report = self.session, self.report
        failures = []
        planners = session.planners()
        for planner in planners:
            try:
                plan = planner()
            except NoInputs as error:
                failures.append(str(error))
            else:
                plan.resized = [
                    call
                    for call in plan.resized
                    if _described(call) not in self.refused
                ]
                outcomes, is_stateful = run_plan(
                    plan, session.reference, session.send_ahead
                )
                self.outcomes += outcomes
                report.stateful |= is_stateful
        if report.stateful and planners[1:]:  # each was planned from a fresh state
            session.reference.reload()
            calls, self.outcomes = [o.call for o in self.outcomes], []
            try:
                self.outcomes += map(session.reference.run, calls)
            except Rejected as error:
                failures.append(f"PyTorch itself fails on the inputs: {error}")
        if not self.outcomes:
            report.reason = [*failures, "the model has no method to call"][0]
            return
        report.inputs = [_described(outcome.call) for outcome in self.outcomes]
        report.random = sorted({name for o in self.outcomes for name in o.random})
        sites = session.reference.sites
        report.unreached = unreached(session.program, sites, self.outcomes)
        report.notes += (
            f"the package does not take {call}: {cause}."
            for call, cause in list(self.refused.items())[:1]
        )
        if report.stateful:
            report.notes.append("the model keeps state, so the calls ran in sequence.")

    def judge(self, ended: Ended, calls: list[list[Finding]]) -> None:
        session, report = self.session, self.report
        if not ended.said(Started):
            report.reason = (
                f"Paddle did not start in {session.package.python} on "
                f"{session.checks.device}: {ended.failure}. Check --python and --device"
            )
            report.inputs, report.unreached = [], []  # nothing was compared on them
            return
        report.settings = {
            "torch": str(torch.__version__),
            "paddle": ended.said(Started)[0].version,
            "device": session.checks.device,
            "precision": (
                "int8" if session.tolerance.precision == "int8" else session.precision
            ),
            "rtol": session.tolerance.rtol,
            "atol": session.tolerance.atol,
        }
        self.is_recordable = not ended.death
        self.measure(calls)
        if len(calls) < len(self.outcomes):
            return self.fails(len(calls), ended)
        wrong = [(n, f) for n, call in enumerate(calls) for f in call if f.problem]
        # Neither rounding nor chance explains a wrong type, so that comes first.
        for index, finding in sorted(wrong, key=lambda pair: not pair[1].is_of_type):
            if finding.is_of_type or not report.random:
                return self.differs(index, finding)
        self.agrees(list(chain(*calls)))

    def check_changes(self, source: Path | Live) -> None:
        """Since the conversion. A live module has no hash to tell of its own."""
        manifest, report = self.session.manifest, self.report
        edited = edited_files(self.session.package.folder, manifest)
        is_live = isinstance(source, Live)
        is_another = isinstance(source, Path) and (
            manifest.get("source_sha256") != file_hash(source)
        )
        if report.ok and (is_live or is_another or WEIGHTS in edited):
            self.check_weights(edited)
        if is_another:
            report.notes.append(
                "the package was converted from another file than this."
            )
        if edited:
            report.notes.append(f"edited since the conversion: {', '.join(edited)}.")

    def check_weights(self, edited: list[str]) -> None:
        """Where the code was edited too, other weights may be meant."""
        session, report = self.session, self.report
        entries, file = session.manifest["weights"], session.package.folder / WEIGHTS
        found = differing_weights(session.program, file, entries, session.tolerance)
        for module, problem in islice(found, 1):
            problem += ", though the results on these inputs agree"
            if session.checks.has_tolerances or any(n.endswith(".py") for n in edited):
                report.notes.append(f"{problem}.")
            else:
                report.verdict, report.reason = MISMATCHED, problem
                report.divergence = Divergence("weight", module)

    def agrees(self, findings: list[Finding]) -> None:
        report = self.report
        drawn = f"{RANDOM} ({', '.join(report.random)})"
        is_nan = any(has_nan(outcome.result) for outcome in self.outcomes)
        results = (compare(o.result, o.result, Tolerance(), "") for o in self.outcomes)
        is_vacuous = not any(f.compared for result in results for f in result)
        if any(finding.problem for finding in findings):
            report.absolute_error = report.relative_error = None
            report.reason = (
                f"{drawn}, so its values cannot be compared. The package runs, and "
                "gives results of the right types"
            )
        elif is_vacuous and is_nan:
            report.reason = "both sides give only NaN: pass --inputs with real data"
        else:
            report.verdict = VERIFIED
            if report.random:
                report.notes.append(f"{drawn}, which did not show in these results.")
            if is_vacuous:
                report.notes.append("the results are empty; real --inputs prove more.")

    def differs(self, index: int, finding: Finding) -> None:
        report = self.report
        report.verdict = MISMATCHED
        report.reason = f"{self.in_call(index)}{finding.problem}"
        error = report.relative_error or 0.0
        spread = 0.0
        with self.report.aside("measuring the effect of rounding"):
            spread = 0.0 if finding.is_of_type else self.sensitivity()
        if spread * _SENSITIVITY >= error > 0:
            cause = f"rounding alone moves PyTorch's own result by {spread:.1g}"
            if error <= _STILL_CLOSE:
                report.verdict, report.reason = VERIFIED, ""
                report.notes.append(f"{cause} of its largest value.")
                return
            report.verdict = NOT_VERIFIED
            report.reason += (
                f". But {cause} of its largest value, so these inputs cannot tell: "
                "pass --inputs with real data"
            )
        if not report.random:
            report.divergence = self.first_divergence(index)

    def fails(self, index: int, ended: Ended) -> None:
        report = self.report
        report.verdict = MISMATCHED
        report.absolute_error = report.relative_error = None
        cause, line = failure_of(ended), ended.line
        if "has no Paddle code yet" in cause:  # left by --allow-missing
            report.verdict, self.is_recordable = NOT_VERIFIED, False
        report.reason = f"{self.in_call(index) if index else ''}{cause}"
        found = None if report.random else self.first_divergence(index)
        if found and found.kind == "jump":
            report.divergence = found
        elif line:
            report.divergence = Divergence("failure", "", line)

    def in_call(self, index: int) -> str:
        return f"in call {index + 1}, " if self.outcomes[1:] else ""

    def sensitivity(self) -> float:
        """How far rounding moves PyTorch's result. Tolerances that are given stand,
        and ties that were followed have taken rounding out already."""
        session = self.session
        if session.checks.has_tolerances or session.ties:
            return 0.0
        try:
            shaken = session.reference.run_shaken([o.call for o in self.outcomes])
        except Rejected:
            return 0.0
        moved, own = ([o.result for o in each] for each in (shaken, self.outcomes))
        found = compare(moved, own, Tolerance(), "")
        return max((finding.relative for finding in found), default=0.0)

    def aligned(self, index: int = 0) -> Alignment | None:
        if self.is_recordable:
            self.is_recordable = False
            self.progress("comparing layer by layer")
            start = 0 if self.report.stateful else index
            self.alignment = self.session.align(self.outcomes[start : index + 1])
        return self.alignment

    def first_divergence(self, index: int) -> Divergence | None:
        with self.report.aside("the search for the first divergence"):
            alignment = self.aligned(index)
            return alignment.culprit() if alignment else None
        return None


def _differ(calls: list[list[Finding]]) -> bool:
    return any(finding.problem for finding in chain(*calls))


def _compared(got: Returned, want: Outcome, tolerance: Tolerance) -> list[Finding]:
    findings = list(compare(got.result, want.result, tolerance, "the result"))
    for name, expected in want.args_after.items():
        # TorchScript works on a copy of a list or dict, but on the same tensors.
        if isinstance(expected, Array):
            at = f"the argument {name}, after the call,"
            findings += compare(got.args_after[name], expected, tolerance, at)
    return findings


def _described(call: ModelCall) -> str:
    def shown(value: Any) -> str:
        if isinstance(value, torch.Tensor):
            dtype = dtypes.name_of(value.dtype)
            return str(TensorSpec(tuple(value.shape), dtype))
        if isinstance(value, dict):
            return f"{{{', '.join(f'{k!r}: {shown(v)}' for k, v in value.items())}}}"
        if isinstance(value, list | tuple):
            items = [*map(shown, value[:8]), *["..."] * (len(value) > 8)]
            return ("[%s]" if isinstance(value, list) else "(%s)") % ", ".join(items)
        return repr(value)

    arguments = (f"{k}={shown(v)}" for k, v in (call.args | call.keywords).items())
    return f"{call.method}({', '.join(arguments)})"
