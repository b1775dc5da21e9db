"""Chooses among a store's wins: a spec holds for one target, set of flags and device model."""

import shlex
from dataclasses import dataclass

from tuner.compiler.toolchain import Toolchain, canonical_target
from tuner.device.discovery import choose_devices, find_devices
from tuner.errors import InputError
from tuner.options import Options
from tuner.store import Store, StoredDispatch
from tuner.store.untrusted.flags import is_harmless, require_harmless

_READ_FIRST = "  # only if you trust these flags, which may run programs or write files"


@dataclass(frozen=True)
class Environment:
    toolchain: Toolchain
    device: str

    @staticmethod
    def of(dispatch: StoredDispatch) -> "Environment":
        conditions = dispatch.conditions
        return Environment(Toolchain(conditions.target, conditions.flags), conditions.device)

    def has_flags(self, flags: list[str]) -> bool:
        implied = Toolchain(self.toolchain.target).flags  # the store leaves these out
        return tuple(flag for flag in flags if flag not in implied) == self.toolchain.user_flags

    def as_options(self) -> str:
        flags = [f"--flag={flag}" for flag in self.toolchain.user_flags] or ["--no-flags"]
        words = ["--target", self.toolchain.target, *flags, "--device-model", self.device]
        is_known = all(map(is_harmless, self.toolchain.user_flags))
        return shlex.join(words) + ("" if is_known else _READ_FIRST)


def choose_environment(
    store: Store, options: Options, no_flags: bool = False, device_model: str | None = None
) -> Environment:
    """The only one that fits the options. Its target and flags are safe to compile with."""
    target = None if options.target is None else canonical_target(options.target)
    flags, db = options.user_flags(), options.db
    if flags and no_flags:
        raise InputError(f"--no-flags contradicts the flag {flags[0]}. Remove one of them.")
    if options.device and device_model is None:
        device_model = choose_devices(find_devices(), options.device, target)[0].label
    winners = [*(win.dispatch for win in store.wins()), *store.rewrites()]
    if not (stored := list(dict.fromkeys(map(Environment.of, winners)))):
        raise InputError(f"{db} has no confirmed win to export. Run `iree-tune tune` first.")
    fitting = [
        environment
        for environment in stored
        if target in (None, environment.toolchain.target)
        and device_model in (None, environment.device)
        and (not (flags or no_flags) or environment.has_flags(flags))
    ]
    if len(fitting) == 1:
        require_harmless(fitting[0].toolchain, flags)
        return fitting[0]
    cause = "several targets, sets of flags or devices" if fitting else "other options than these"
    choices = "".join(f"\n  {environment.as_options()}" for environment in fitting or stored)
    raise InputError(f"The wins in {db} are for {cause}. Choose from:{choices}")
