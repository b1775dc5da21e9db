"""The section that tunes a whole model. `tune` itself runs it with and without the spec."""

from pathlib import Path

from benchmarks.release.figures import Json
from benchmarks.release.iree_tune import failures, with_nothing_stored

_KEPT_FIELDS = "name", "kind", "calls", "status", "default_us", "tuned_us", "trials"


def measure_model(file: Path, *options: str) -> Json:
    """The model must have one entry point."""
    with with_nothing_stored() as iree_tune:
        report, seconds = iree_tune.tune(str(file.resolve()), "--model-run", *options)
    step = report["models"][0] if report["models"] else {}
    problems = failures(report) + [f"{name}: wrong results" for name in report["wrong_results"]]
    if not (step.get("speedup") and step.get("error")):
        problems.append(f"The model was not both timed and compared: {step.get('note')}")
    searched = [row for row in report["dispatches"] if row["trials"]]
    return {
        "tuning_s": seconds,
        "step": step | {"input": file.name},
        "trials": sum(row["trials"] for row in searched),
        "searched": [{field: row[field] for field in _KEPT_FIELDS} for row in searched],
        "failures": problems,
    }
