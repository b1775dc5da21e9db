"""How far a speed-up may fall before that counts as a regression."""

from tuner.compiler.toolchain import HOST

_GPU_TOLERANCE = 0.05
_HOST_TOLERANCE = 0.10  # a CPU shares its cores and caches with all else that runs


def default_tolerance(target: str) -> float:
    """As a share of the earlier speed-up."""
    return _HOST_TOLERANCE if target == HOST else _GPU_TOLERANCE
