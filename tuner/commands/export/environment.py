"""Chooses among a store's wins: a spec holds for one target, set of flags and device model."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tuner.compiler.toolchain import Toolchain
from tuner.errors import InputError
from tuner.store import StoredDispatch
from tuner.store.untrusted.flags import is_harmless, require_harmless

_READ_FIRST = "  # only if you trust these flags, which may run programs or write files"


@dataclass(frozen=True)
class Setup:
    toolchain: Toolchain
    device: str

    @staticmethod
    def of(dispatch: StoredDispatch) -> "Setup":
        conditions = dispatch.conditions
        return Setup(Toolchain(conditions.target, conditions.flags), conditions.device)

    def as_options(self) -> str:
        flags = [f"--flag={flag}" for flag in self.toolchain.user_flags] or ["--no-flags"]
        words = ["--target", self.toolchain.target, *flags, "--device-model", self.device]
        is_known = all(map(is_harmless, self.toolchain.user_flags))
        return shlex.join(words) + ("" if is_known else _READ_FIRST)


@dataclass(frozen=True)
class Wanted:
    """What the user has said about the setup. None allows any."""

    target: str | None
    flags: Sequence[str] | None
    device: str | None

    def allows(self, setup: Setup) -> bool:
        return (
            self.target in (None, setup.toolchain.target)
            and self.device in (None, setup.device)
            and self._allows_flags(setup.toolchain)
        )

    def _allows_flags(self, toolchain: Toolchain) -> bool:
        if self.flags is None:
            return True
        implied = Toolchain(toolchain.target).flags  # the store leaves these out
        return tuple(flag for flag in self.flags if flag not in implied) == toolchain.user_flags


def choose_setup(winners: Sequence[StoredDispatch], wanted: Wanted, db: Path) -> Setup:
    """Its target and flags are safe to compile with."""
    setups = list(dict.fromkeys(map(Setup.of, winners)))
    if not setups:
        raise InputError(f"{db} has no confirmed win to export. Run `iree-tune tune` first.")
    allowed = list(filter(wanted.allows, setups))
    if len(allowed) == 1:
        require_harmless(allowed[0].toolchain, wanted.flags or ())
        return allowed[0]
    cause = "several targets, sets of flags or devices" if allowed else "other options than these"
    choices = "".join(f"\n  {each.as_options()}" for each in allowed or setups)
    raise InputError(f"The wins in {db} are for {cause}. Choose from:{choices}")
