"""Raw binary and .npy files read straight into GPU memory, through KvikIO."""

from collections.abc import Iterator

from ports.advice import Recommendation
from ports.survey.survey import Survey

READERS = ("numpy.fromfile", "numpy.load", "numpy.memmap", "numpy.lib.format.open_memmap")
NOTICEABLE_SHARE = 0.01  # of the hotspot's time


def advise(survey: Survey) -> Iterator[Recommendation]:
    reads = [site for site in survey.sites if site.name in READERS]
    if survey.calls_named("read", "readinto", "read_bytes", "mmap"):
        reads += survey.calls_into("numpy.frombuffer") + survey.calls_named("readinto")
    # A mapped file is read later, on whichever line first touches it.
    mapped = any("memmap" in site.name or site.call.keywords for site in reads)
    if reads and (mapped or survey.weight_of(reads) >= NOTICEABLE_SHARE or not _in_loops(survey)):
        reason = "It reads binary data for array code. KvikIO reads it into GPU memory for CuPy."
        yield Recommendation("kvikio", "port", reason, (f"Reads with {reads[0]}",))


def _in_loops(survey: Survey) -> bool:
    """Whether the time goes to a loop that runs long after the file was read."""
    hottest = max(survey.steps, key=survey.weights.__getitem__)
    reading = {
        loop for site in survey.calls_named("read", "load", "fromfile") for loop in site.step.loops
    }
    return bool(hottest.loops) and hottest.loops[0] not in reading
