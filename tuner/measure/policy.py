"""What differs between measuring on a GPU and measuring on the CPU that also compiles."""

import math
from dataclasses import dataclass

from tuner.device.discovery import Device


@dataclass(frozen=True)
class Policy:
    """The defaults are a GPU's."""

    overlaps: bool = True  # whether kernels may be timed while others compile
    trials: int = 256  # for each task, where the user sets no limit
    least_finalists: int = 2
    usual_finalists: int = 3
    finalist_margin: float = 1.02  # how many times the best's time any further finalist may take
    clear_gain: float = 1.5  # so far beyond any noise that the finals take fewer rounds
    drift: float = 1.03  # a smaller change in a default's time is noise
    sample_s: float = 0.012  # what one sample costs beside its kernel
    least_check_runs: int = 3  # processes in which `check` must see a regression, or a baseline
    most_check_runs: int = 10
    check_rest_s: float = 0  # between two

    @staticmethod
    def of(device: Device) -> "Policy":
        return CPU if device.is_cpu else GPU


GPU = Policy()
CPU = Policy(
    overlaps=False,
    trials=128,
    least_finalists=4,
    usual_finalists=6,
    finalist_margin=1.1,
    clear_gain=math.inf,
    drift=1.15,
    sample_s=0.02,
    # Neighbours on a CPU's cores and caches slow one kernel more than another, for seconds on end.
    least_check_runs=5,
    most_check_runs=15,
    check_rest_s=5,
)
