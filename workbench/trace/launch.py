"""What the guest's `trace` hook needs to know about a run."""

from workbench.record.store import Run

TRACE_FOLDER = "gpu-trace"


def trace_environment(run: Run) -> dict[str, str]:
    """Variables for a program that runs with the `trace` hook. Marks the run as traced."""
    folder = run.path(TRACE_FOLDER)
    folder.mkdir(exist_ok=True)
    return {
        "GPUBENCH_TRACE_FOLDER": str(folder),
        "GPUBENCH_TRACE_PROJECT": run.info().target.project,
    }
