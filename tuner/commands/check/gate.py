"""Holds a dispatch's gain to the baseline's, or to 1, and says what became of it."""

from collections.abc import Sequence
from dataclasses import dataclass

from tuner.commands.check.baseline import Baseline
from tuner.commands.check.findings import DispatchFinding, DispatchStatus
from tuner.commands.check.judging import (
    NO_GAIN,
    Call,
    Pace,
    is_firm,
    is_settled,
    is_vague,
    judge,
    judge_sittings,
    pooled,
)
from tuner.errors import InputError
from tuner.program.dispatch import Found
from tuner.stats.gain import Gain, Rounds


@dataclass(frozen=True)
class Gate:
    tolerance: float
    pace: Pace
    baseline: Baseline | None
    is_accepting: bool  # new figures, which are to replace the baseline's

    def expected_of(self, dispatch: Found) -> Gain | None:
        return self.baseline.gain_of(dispatch) if self.baseline else None

    def require_common_ground(self, dispatches: Sequence[Found]) -> None:
        """Against the baseline of other inputs, any spec would pass."""
        if self.baseline and not self.is_accepting and not any(map(self.expected_of, dispatches)):
            raise InputError(
                f"{self.baseline.path} has times for none of these dispatches at these sizes. "
                "Give the inputs and the --dim that it was made with, or add --update-baseline."
            )

    def is_met(self, dispatch: Found, sittings: Sequence[Rounds]) -> bool:
        """Whether enough has been measured."""
        if len(sittings) == self.pace.most_sittings:
            return True
        if self.is_accepting:
            return is_firm(sittings, self.tolerance, self.pace)
        return is_settled(sittings, self._bar(dispatch), self.tolerance, self.pace)

    def measured(self, dispatch: Found, sittings: Sequence[Rounds]) -> DispatchFinding:
        call = judge_sittings(sittings, self._bar(dispatch), self.tolerance, self.pace)
        return self._finding(dispatch, pooled(sittings), call)

    def like_default(self, dispatch: Found, default_us: float) -> DispatchFinding:
        """For an entry that gives the default's very binary."""
        gain = Gain.exactly(default_us, 1)
        return self._finding(dispatch, gain, judge(gain, self._bar(dispatch), self.tolerance))

    def without_entry(self, dispatch: Found) -> DispatchFinding | None:
        bar = self._bar(dispatch)
        if self.is_accepting or judge(NO_GAIN, bar, self.tolerance) is not Call.REGRESSED:
            return None
        reason = f"no entry applies to it, and the baseline has {bar.speedup:.2f}x"
        return DispatchFinding(dispatch, DispatchStatus.REGRESSED, reason, expected=bar)

    def _bar(self, dispatch: Found) -> Gain:
        return self.expected_of(dispatch) or NO_GAIN

    def _finding(self, dispatch: Found, gain: Gain, call: Call) -> DispatchFinding:
        expected = self.expected_of(dispatch)
        if self.is_accepting:
            status, reason = DispatchStatus.ACCEPTED, self._caveat(gain)
        elif call is Call.REGRESSED:
            status, reason = DispatchStatus.REGRESSED, _fall(gain, expected)
        elif call is Call.UNCLEAR:
            status, reason = DispatchStatus.INCONCLUSIVE, _doubt(gain, expected)
        else:
            is_new = self.baseline and not expected
            status, reason = DispatchStatus.PASSED, "the baseline lacks it" if is_new else ""
        return DispatchFinding(dispatch, status, reason, gain=gain)

    def _caveat(self, gain: Gain) -> str:
        if judge(gain, NO_GAIN, self.tolerance) is Call.REGRESSED:
            return f"but {_fall(gain, None)}"
        is_rough = gain.spread > self.tolerance
        return "but the machine is noisy, so later checks may be inconclusive" * is_rough


def _fall(gain: Gain, expected: Gain | None) -> str:
    if expected:
        return f"its gain fell from the baseline's {expected.speedup:.2f}x to {gain.speedup:.2f}x"
    return f"it takes {1 / gain.speedup - 1:.0%} longer than with IREE's default"


def _doubt(gain: Gain, expected: Gain | None) -> str:
    if expected and is_vague(expected, beside=gain):
        return (
            f"the baseline's {expected.low:.2f}x to {expected.high:.2f}x is too vague to judge "
            "by; --update-baseline takes a firmer figure"
        )
    bar = f"the baseline's {expected.speedup:.2f}x" if expected else "IREE's default"
    return (
        f"the machine is too noisy to tell whether it is within the tolerance of {bar}: "
        f"{gain.rounds} rounds gave {gain.low:.2f}x to {gain.high:.2f}x"
    )
