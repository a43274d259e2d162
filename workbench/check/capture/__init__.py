"""Get the real inputs of regions, for ports to be generated from and checked on."""

from workbench.check.capture.requests import (
    await_live_capture,
    capture_entry,
    capture_overhead_s,
    capture_regions,
    live_capture_env,
    request_live_capture,
)
from workbench.check.capture.results import saved_capture

__all__ = [
    "await_live_capture",
    "capture_entry",
    "capture_overhead_s",
    "capture_regions",
    "live_capture_env",
    "request_live_capture",
    "saved_capture",
]
