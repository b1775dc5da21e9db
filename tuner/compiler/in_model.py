"""Compiles a dispatch as it stands in its model, where its tensors lie at any offset.

A kernel that compiles alone can fail there, and IREE's own default can too.
"""

from collections.abc import Sequence

from tuner.compiler.kernels import KernelBuilder
from tuner.failures import Failure
from tuner.program.dispatch import Dispatch, Model


def failure_in_model(
    builder: KernelBuilder, models: Sequence[Model], dispatch: Dispatch, spec: str | None
) -> Failure | None:
    for model in (each for each in models if each.source.is_model):
        for name in dispatch.executables_in(model.source):
            executable = model.executables().get(name)
            if executable and (failure := builder.check_executable(executable, spec)):
                return Failure(failure.cause, f"within {model.source.name}, {failure.detail}")
    return None
