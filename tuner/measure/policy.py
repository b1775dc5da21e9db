"""What differs between measuring on a GPU and measuring on the CPU that also compiles."""

from dataclasses import dataclass

from tuner.device.discovery import Device


@dataclass(frozen=True)
class Policy:
    overlaps: bool  # whether kernels may be timed while others compile
    trials: int  # for each task, where the user sets no limit
    least_finalists: int
    finalist_margin: float  # how many times the best's time any further finalist may take
    drift: float  # a smaller change in a default's time is noise

    @staticmethod
    def of(device: Device) -> "Policy":
        return CPU if device.is_cpu else GPU


CPU = Policy(overlaps=False, trials=128, least_finalists=4, finalist_margin=1.1, drift=1.15)
GPU = Policy(overlaps=True, trials=256, least_finalists=2, finalist_margin=1.02, drift=1.03)
