"""Settles what to work on and for which target, refusing bad input before any tuning."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from candidates.allowed import Allowed
from candidates.rewrites.preprocessing import has_rewrites
from candidates.target import Target
from tuner.backends.machines import Machines, ThisMachine, open_machines
from tuner.compiler.iree_compile import Compiler, iree_version
from tuner.compiler.kernels import KernelBuilder
from tuner.compiler.ptx_cache import PtxCache
from tuner.compiler.toolchain import Toolchain, canonical_target, describe_target
from tuner.device.discovery import Device
from tuner.errors import InputError
from tuner.extraction import extract
from tuner.extraction.cache import ExtractionCache
from tuner.extraction.shortlist import Shortlist
from tuner.extraction.stages import Stages
from tuner.extraction.survey import CallOptions
from tuner.inputs import read_inputs
from tuner.inputs.model_data import GivenParameters, check_parameters, read_input, read_parameters
from tuner.inputs.wanted import Wanted, WantedShape, first_reasons
from tuner.measure.builder import Builder
from tuner.measure.device_worker import DeviceWorker
from tuner.measure.measurer import Measurer
from tuner.measure.policy import Policy
from tuner.measure.reference import Checks, Reference
from tuner.measure.runner import Runner
from tuner.measure.witness import Witness
from tuner.options import Options
from tuner.program.dims import Dims
from tuner.program.dispatch import Found, Inventory
from tuner.program.source import Source
from tuner.specs.file import read_linkable_spec, spec_digest
from tuner.store import Conditions
from tuner.system import host
from tuner.workspace.memory import within_memory


@dataclass(frozen=True)
class Plan:
    names: tuple[str, ...]  # of the inputs, as they were given
    machines: Machines
    devices: Sequence[Device]
    toolchain: Toolchain
    target: Target
    allowed: Allowed
    checks: Checks
    inventory: Inventory
    deferred: Sequence[WantedShape]  # those that the shortlist left out of the inventory
    scratch: Path
    start_spec: str | None
    call: CallOptions
    parameters: Sequence[GivenParameters]

    def conditions(self, dispatch: Found, timer: str) -> Conditions:
        """What the store files this dispatch's results under."""
        target, flags = self.toolchain.target, self.toolchain.user_flags
        sizes = " ".join(sorted(case.label for case in dispatch.cases))
        exactly_as = spec_digest(self.start_spec) if self.checks.exact else ""
        device, version = self.devices[0].label, iree_version()
        return Conditions(dispatch.ir, target, flags, device, timer, version, sizes, exactly_as)

    def open_measurer(
        self,
        options: Options,
        notify: Callable[[str], None] = lambda _: None,
        *,
        kernels: type[KernelBuilder] = KernelBuilder,
        worker: type[DeviceWorker] = DeviceWorker,
        reference: type[Reference] = Reference,
        policy: Policy | None = None,
    ) -> Measurer:
        """`notify` hears of devices that are refused, retired or drifting."""
        for note in self.machines.notes:
            notify(note)
        compiler, jobs, scratch = Compiler(), options.jobs, self.scratch
        is_local_cuda = self.toolchain.driver == "cuda" and not self.devices[0].node
        ptx_cache = PtxCache(scratch, jobs) if is_local_cuda else None
        stock = kernels(self.toolchain, compiler, scratch, options.compile_timeout, ptx_cache)
        workers = [worker(device, self.machines) for device in self.devices]
        return Measurer(
            Builder(stock, self.machines, jobs, self.start_spec),
            Runner(workers, policy or Policy.of(self.devices[0]), notify),
            reference(Witness(self.toolchain.target, compiler, ThisMachine(scratch)), jobs),
        )

    def for_one_device(self) -> "Plan":
        """For a command that only compares kernels with IREE's default."""
        return replace(self, devices=self.devices[:1], start_spec=None)


@contextmanager
def make_plan(
    inputs: Sequence[str],
    options: Options,
    to_measure: bool,
    spec: Path | None = None,
    shortlist: Shortlist | None = None,
) -> Iterator[Plan]:
    """A plan that will not be measured needs no device, if its target is named.

    `spec` is where the spec will go. Unless a `shortlist` is given, it follows `--top`.
    """
    with (
        tempfile.TemporaryDirectory(prefix="iree-tune-") as folder,
        Compiler() as compiler,
        open_machines(options.cluster if to_measure else None, Path(folder)) as machines,
    ):
        scratch, values = Path(folder), list(map(read_input, options.input))
        call = CallOptions(options.function, Dims.parse(options.dim), values)
        parameters = list(map(read_parameters, options.parameters))
        start_spec = read_linkable_spec(options.start_spec) if options.start_spec else None
        if has_rewrites(start_spec or "") and not options.no_rewrites:
            raise InputError(
                f"The rewrites in {options.start_spec} cannot be kept. Tune without --start-spec, "
                "or add --no-rewrites to start from its entries alone."
            )
        wanted = read_inputs(inputs, scratch)
        _refuse_unused_options(options, wanted)
        name = None if options.target is None else canonical_target(options.target)
        if name:  # an unknown target is bad input, not a missing device
            bare_target = describe_target(Toolchain(name), compiler)
        devices: Sequence[Device] = ()
        if to_measure or options.device or not name:
            devices = machines.choose_devices(options.device, name)
        toolchain = Toolchain.create(name or devices[0].target, options.user_flags())
        units, arch = (devices[0].units, devices[0].arch) if devices else (None, None)
        is_known = name and not (devices or toolchain.user_flags)
        target = bare_target if is_known else describe_target(toolchain, compiler, units, arch)
        if spec:
            toolchain.check_spec_path(spec.absolute())

        cache = ExtractionCache(None if options.no_cache else host.cache_folder() / "extractions")
        stages, shortlist = Stages(toolchain, compiler, cache), shortlist or Shortlist(options.top)
        if to_measure:
            shortlist = replace(shortlist, usable=lambda found: within_memory(found, devices[0]))
        inventory = extract(wanted, stages, target, options.jobs, call, shortlist)
        if to_measure and not inventory.models:
            skipped = sorted(inventory.skipped, key=lambda found: found.kind == "other")
            reasons = first_reasons([(found.name, found.reason) for found in skipped])
            raise InputError(f"Nothing can be tuned for {toolchain.target}:{reasons}")
        check_parameters(
            [weight for model in inventory.models for weight in model.weights], parameters
        )
        # Elsewhere there are no recipes, and so no TF32 to loosen a check for.
        allowed = options.allowed if toolchain.driver == "cuda" else Allowed(recipes=False)
        checks = Checks(options.seed, allowed.precision, options.exact)
        yield Plan(
            tuple(inputs),
            machines,
            devices,
            toolchain,
            target,
            allowed,
            checks,
            shortlist.usable(inventory),
            inventory.deferred,
            scratch,
            start_spec,
            call,
            parameters,
        )


def _refuse_unused_options(options: Options, wanted: Sequence[Wanted]) -> None:
    models = sum(isinstance(given, Source) and given.is_model for given in wanted)
    for name in ("function", "input", "parameters"):
        if getattr(options, name) and not models:
            raise InputError(f"--{name} is for a model, and none is given.")
    if options.input and models > 1:
        raise InputError("--input is for one model, and several are given.")
    if options.input and options.dim:
        raise InputError("--input sets the model's sizes itself. Remove it, or --dim.")
