"""What a run tells whoever is watching."""

from typing import Protocol

from tuner.results.run import DispatchResult


class Progress(Protocol):
    def stage(self, text: str) -> None: ...

    def searching(self, trials: int, limit: int | None, speedup: float) -> None: ...

    def finished(self, result: DispatchResult) -> None: ...
