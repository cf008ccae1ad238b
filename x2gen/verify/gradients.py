"""Compare gradients, by the parameters and by the floating inputs."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from x2gen.harness.comparison import Finding, compare, distance, length
from x2gen.harness.drawing import draw
from x2gen.harness.spec import TensorSpec
from x2gen.harness.values import Array, placed_leaves
from x2gen.ir import dtypes
from x2gen.verify.backward_divergence import wrong_backward_step
from x2gen.verify.messages import Autograd, Returned
from x2gen.verify.reference import Outcome, Rejected
from x2gen.verify.report import MISMATCHED, NOT_VERIFIED, Divergence, Report
from x2gen.verify.session import Session, failure_of
from x2gen.writer.weights import TRANSPOSE

# Rounding moves a value across a kink, such as ReLU's, and the gradient jumps. A shake
# by more steps than rounding's, in both directions, crosses the same kinks.
_SHAKES, _SENSITIVITY = (20, -20), 3
# As shares of the longest gradient: too small to count, and too large to excuse.
_NEGLIGIBLE, _STILL_CLOSE = 1e-7, 2e-2


@dataclass
class _Pair:
    name: str  # an input's place, or PyTorch's key
    is_input: bool
    ours: Array
    theirs: Array
    finding: Finding

    @property
    def error(self) -> float:
        if np.isinf(self.finding.absolute):
            return np.inf
        return distance(self.ours.data, self.theirs.data)


def check_gradients(session: Session, outcomes: list[Outcome], report: Report) -> None:
    """Of each method's first call. A state would tie a later call to earlier graphs."""
    firsts = {o.call.method: o for o in reversed(outcomes)}
    chosen = outcomes[:1] if report.stateful else reversed(firsts.values())
    verdict = report.verdict, report.reason
    for outcome in chosen:
        if (report.verdict, report.reason) == verdict:
            _Check(session, report).run(outcome)


class _Check:
    def __init__(self, session: Session, report: Report) -> None:
        self.session, self.report = session, report

    def run(self, forward: Outcome) -> None:
        session, report = self.session, self.report
        try:
            outcome = self.differentiated(forward)
        except Rejected as error:
            report.verdict = NOT_VERIFIED
            report.reason = f"PyTorch itself cannot give the gradients: {error}"
            return
        if not outcome.gradients:
            report.notes.append(f"no result of {forward.call.method} has a gradient.")
            return
        ended = session.replay([outcome])
        if ended.failure:
            report.verdict = MISMATCHED
            report.reason = (
                f"{ended.stage or 'with gradients enabled'}, {failure_of(ended)}"
            )
            if ended.line:
                report.divergence = Divergence("failure", "", ended.line)
            elif not ended.death:
                self.explain(outcome, [])
        elif not report.is_random:
            self.judge(ended.said(Returned)[0], outcome)

    def differentiated(self, forward: Outcome) -> Outcome:
        """The loss is a random mixture of the results. Raises Rejected."""
        generator, mixture = np.random.default_rng(0), {}
        for place, result in placed_leaves(forward.result, ""):
            if isinstance(result, Array) and dtypes.category(result.dtype) > 1:
                shape = [*result.data.shape, *[2] * (result.dtype in dtypes.COMPLEXES)]
                mixture[place] = draw(TensorSpec(()), shape, generator)
        call = replace(forward.call, autograd=Autograd.FROM_INPUTS, mixture=mixture)
        reference = self.session.reference
        reference.reload()
        with suppress(Rejected):
            return reference.run(call)
        reference.reload()
        outcome = reference.run(replace(call, autograd=Autograd.ON))
        self.report.notes.append("PyTorch has no gradient by the inputs.")
        return outcome

    def judge(self, got: Returned, outcome: Outcome) -> None:
        session, report = self.session, self.report
        pairs = list(self.pairs(got, outcome))
        longest = max((length(pair.theirs.data) for pair in pairs), default=0.0)

        def wrong_ones() -> list[_Pair]:
            least = 0 if session.checks.has_tolerances else _NEGLIGIBLE * longest
            return [p for p in pairs if p.finding.problem and p.error > least]

        wrong, excused = wrong_ones(), []
        if wrong:
            with report.aside("allowing for rounding in the gradients"):
                (outcome,) = session.with_precisions([outcome])
                pairs = list(self.pairs(got, outcome))
                wrong = wrong_ones()
                excused = self.excused(wrong, outcome)
        worst = max((pair.error for pair in pairs), default=0.0)
        error = worst / longest if longest else worst
        report.gradient_error = max(error, report.gradient_error or 0.0)
        if faulty := [pair for pair in wrong if pair.name not in excused]:
            report.verdict, report.reason = MISMATCHED, faulty[-1].finding.problem
            self.explain(outcome, faulty)
        elif wrong and error <= _STILL_CLOSE:
            report.notes.append("rounding alone moves PyTorch's own gradients as far.")
        elif wrong:
            report.verdict = NOT_VERIFIED
            report.reason = (
                f"{max(wrong, key=lambda pair: pair.error).finding.problem}. But "
                "rounding alone moves PyTorch's own as far, so these inputs cannot "
                "tell: pass --inputs with real data"
            )

    def pairs(self, got: Returned, outcome: Outcome) -> Iterator[_Pair]:
        """Inputs first. A gradient that Paddle does not give is zero."""
        entries = self.session.manifest["weights"]
        for (is_input, name), theirs in outcome.gradients.items():
            entry = {} if is_input else entries.get(name, {})
            keys = [name] if is_input else entry.get("paddle_keys", [])
            given = (got.gradients.get((is_input, key)) for key in keys)
            ours = next(filter(None, given), None)
            if ours and entry.get("transform") == TRANSPOSE:
                ours = replace(ours, data=ours.data.T)
            tolerance = self.session.tolerance
            if not ours:
                ours = replace(theirs, data=np.zeros_like(theirs.data))
                tolerance = replace(tolerance, is_widened=False)
            at = f"the gradient by {'the argument ' * is_input}{name}"
            yield _Pair(
                name, is_input, ours, theirs, *compare(ours, theirs, tolerance, at)
            )

    def excused(self, wrong: list[_Pair], outcome: Outcome) -> list[str]:
        """Those that are no further off than rounding puts PyTorch's own."""
        found: list[str] = []
        for steps in (
            _SHAKES if wrong and not self.session.checks.has_tolerances else ()
        ):
            (shaken,) = self.session.reference.run_shaken([outcome.call], steps)
            for pair in wrong:
                moved = shaken.gradients[pair.is_input, pair.name].data
                spread = distance(moved, pair.theirs.data)
                if pair.error <= _SENSITIVITY * spread < np.inf:
                    found.append(pair.name)
        return found

    def explain(self, outcome: Outcome, wrong: list[_Pair]) -> None:
        shares = (p.error / max(length(p.theirs.data), 1e-30) for p in wrong)
        error = min(max(shares, default=1.0), 1.0)
        modules = [p.name.rpartition(".")[0] for p in wrong if not p.is_input]
        self.report.divergence = Divergence("gradient", [*modules[-1:], ""][0])
        with self.report.aside("the search for the first divergence"):
            if alignment := self.session.align([outcome]):
                found = wrong_backward_step(alignment, modules, error)
                self.report.divergence = found or self.report.divergence
