"""Holds a dispatch's gain to the baseline's, or to 1, and decides when enough has been measured.

A run is a set of rounds in one process. Those share its luck, such as where its buffers lie, and a
spell of noise, so no single run can fail a check.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from tuner.commands.check.baseline import Baseline
from tuner.commands.check.findings import DispatchFinding, DispatchStatus
from tuner.errors import InputError
from tuner.measure.policy import Policy
from tuner.program.dispatch import Found
from tuner.stats.gain import Gain, Rounds

_NO_GAIN = Gain.exactly(default_us=1, speedup=1)


@dataclass(frozen=True)
class Gate:
    tolerance: float
    policy: Policy
    baseline: Baseline | None = None
    is_accepting: bool = False  # new figures, which are to replace the baseline's

    def expected_of(self, dispatch: Found) -> Gain | None:
        return self.baseline.gain_of(dispatch) if self.baseline else None

    def require_overlap(self, dispatches: Sequence[Found]) -> None:
        """Against the baseline of other inputs, any spec would pass."""
        if self.baseline and not self.is_accepting and not any(map(self.expected_of, dispatches)):
            raise InputError(
                f"{self.baseline.path} has times for none of these dispatches at these sizes. "
                "Give the inputs and the --dim that it was made with, or add --update-baseline."
            )

    def has_enough(self, runs: Sequence[Rounds], expected: Gain | None) -> bool:
        gain, are_many = _pooled(runs), len(runs) >= self.policy.least_check_runs
        if len(runs) == self.policy.most_check_runs:
            return True
        if self.is_accepting:  # later gains will be held to this one
            return are_many and gain.spread <= self.tolerance / 3
        is_clear = self.judge_runs(runs, expected) is not DispatchStatus.INCONCLUSIVE
        return is_clear or (are_many and _is_vague(expected or _NO_GAIN, beside=gain))

    def judge_runs(self, runs: Sequence[Rounds], expected: Gain | None) -> DispatchStatus:
        """A regression must show in all the rounds together, and in each of the latest runs."""
        status, count = self._judge(_pooled(runs), expected), self.policy.least_check_runs
        best = max(Gain.of(rounds).speedup for rounds in runs[-count:])
        recurs = len(runs) >= count and (expected or _NO_GAIN).speedup > (1 + self.tolerance) * best
        is_doubtful = status is DispatchStatus.REGRESSED and not recurs
        return DispatchStatus.INCONCLUSIVE if is_doubtful else status

    def measured(self, dispatch: Found, runs: Sequence[Rounds]) -> DispatchFinding:
        status = self.judge_runs(runs, self.expected_of(dispatch))
        return self._finding(dispatch, _pooled(runs), status)

    def like_default(self, dispatch: Found, default_us: float) -> DispatchFinding:
        """For an entry that gives the default's very binary."""
        gain = Gain.exactly(default_us, 1)
        return self._finding(dispatch, gain, self._judge(gain, self.expected_of(dispatch)))

    def without_entry(self, dispatch: Found) -> DispatchFinding | None:
        expected = self.expected_of(dispatch) or _NO_GAIN
        if self.is_accepting or self._judge(_NO_GAIN, expected) is not DispatchStatus.REGRESSED:
            return None
        reason = f"no entry applies to it, and the baseline has {expected.speedup:.2f}x"
        return DispatchFinding(dispatch, DispatchStatus.REGRESSED, reason, expected=expected)

    def _judge(self, gain: Gain, expected: Gain | None) -> DispatchStatus:
        least, most = gain.slowdown_from(expected or _NO_GAIN)
        if most <= 1 + self.tolerance:
            return DispatchStatus.PASSED
        is_certain = least > 1 + self.tolerance
        return DispatchStatus.REGRESSED if is_certain else DispatchStatus.INCONCLUSIVE

    def _finding(self, dispatch: Found, gain: Gain, status: DispatchStatus) -> DispatchFinding:
        expected = self.expected_of(dispatch)
        if self.is_accepting:
            status, reason = DispatchStatus.ACCEPTED, self._caveat(gain)
        elif status is DispatchStatus.REGRESSED:
            reason = _why_regressed(gain, expected)
        elif status is DispatchStatus.INCONCLUSIVE:
            reason = _why_inconclusive(gain, expected)
        else:
            reason = "the baseline lacks it" if self.baseline and not expected else ""
        return DispatchFinding(dispatch, status, reason, gain=gain)

    def _caveat(self, gain: Gain) -> str:
        if self._judge(gain, None) is DispatchStatus.REGRESSED:
            return f"but {_why_regressed(gain, None)}"
        is_noisy = gain.spread > self.tolerance
        return "but the machine is noisy, so later checks may be inconclusive" if is_noisy else ""


def _pooled(runs: Sequence[Rounds]) -> Gain:
    return Gain.of([*itertools.chain(*runs)])


def _is_vague(expected: Gain, beside: Gain) -> bool:
    """Whether the doubt is nearly all the baseline's, so that more rounds would not help."""
    return expected.spread > 3 * beside.spread


def _why_regressed(gain: Gain, expected: Gain | None) -> str:
    if expected:
        return f"its gain fell from the baseline's {expected.speedup:.2f}x to {gain.speedup:.2f}x"
    return f"it takes {1 / gain.speedup - 1:.0%} longer than with IREE's default"


def _why_inconclusive(gain: Gain, expected: Gain | None) -> str:
    if expected and _is_vague(expected, beside=gain):
        return (
            f"the baseline's {expected.low:.2f}x to {expected.high:.2f}x is too vague to judge "
            "by; --update-baseline takes a firmer figure"
        )
    bar = f"the baseline's {expected.speedup:.2f}x" if expected else "IREE's default"
    return (
        f"the machine is too noisy to tell whether it is within the tolerance of {bar}: "
        f"{gain.rounds} rounds gave {gain.low:.2f}x to {gain.high:.2f}x"
    )
