"""Add to a measurement what the port did on the device."""

import contextlib
from dataclasses import replace

from workbench.check.timing import breakdown, kernels
from workbench.check.timing.budget import Budget
from workbench.check.timing.machine import Machine
from workbench.check.timing.sides import Side
from workbench.guest.messages import timing as messages
from workbench.guest.messages.timing import (
    Device,
    Observed,
    Peaks,
)
from workbench.record.measurement import Breakdown, Measurement
from workbench.worker import WorkerFailed


class DeviceEvidence:
    """Gathered while the port's worker lives, but for the counters, which need their own."""

    def __init__(self, port: Side, machine: Machine) -> None:
        self._port = port
        self._machine = machine
        self._observed: list[Observed] = []
        self._peaks: Peaks | None = None
        self._symbols: list[str] = []

    def observe(self, measurement: Measurement) -> Measurement:
        port = self._port
        if other := (loaded := port.loaded()).other_device:
            return self._with_log(measurement, *other)
        if not loaded.has_context:
            on_host = Breakdown("host-clock", host_s=measurement.port.median_s)
            return replace(measurement, ran_on="cpu", breakdown=on_host)
        device = port.ask(messages.describe_device())
        measurement = replace(
            measurement.warned(self._machine.busy_gpu_warning(port.pid)),
            environment={**measurement.environment, "gpu": device.name},
            peak_device_bytes=self._machine.device_bytes(port.pid),
        )
        if why_not := port.ask(messages.attach_cupti()):
            return self._with_events(measurement, why_not)
        self._observed = breakdown.observe_calls(port)
        measurement = self._with_kernels(self._with_cupti(measurement), device)
        with contextlib.suppress(WorkerFailed):  # no fault of the port's; it costs only the sweep
            port.ask(messages.detach_cupti())
        return measurement

    def count(self, measurement: Measurement, budget: Budget) -> Measurement:
        """Give the kernels their rates, where bytes and operations can be counted."""
        if self._peaks is None:
            return measurement
        table = dict(zip(self._symbols, measurement.kernels, strict=True))
        rated = kernels.rate_kernels(table, measurement, self._port, self._peaks, budget)
        return replace(measurement, kernels=rated)

    def _with_log(self, measurement: Measurement, device: str, is_gpu: bool) -> Measurement:
        calls, weights = breakdown.logged_calls(self._port), self._port.weights()
        parts = breakdown.logged_breakdown(calls, weights, measurement.port.median_s)
        if not is_gpu:
            why = f"its kernels ran on {device}, which is a CPU"
            fallbacks = (why, *measurement.fallbacks)
            return replace(measurement, breakdown=parts, ran_on="cpu", fallbacks=fallbacks)
        launched = [any(step.kind == "kernel" for step in steps) for steps in calls]
        on_host = ", ".join(sorted({s.name for steps in calls for s in steps if s.kind == "host"}))
        return replace(
            measurement,
            breakdown=parts,
            ran_on=breakdown.where_it_ran(launched, parts, measurement.original.median_s),
            environment={**measurement.environment, "gpu": device},
        ).warned(on_host and f"These run on the CPU, with copies each way: {on_host}.")

    def _with_events(self, measurement: Measurement, why_not: str) -> Measurement:
        return replace(measurement, breakdown=breakdown.event_breakdown(self._port)).warned(
            f"{why_not} Without CUPTI, the breakdown comes from CUDA events: it misses hidden "
            "copies, counts launch gaps as kernel time, and cannot confirm that a kernel ran."
        )

    def _with_cupti(self, measurement: Measurement) -> Measurement:
        observed, held = self._observed, measurement.peak_device_bytes
        parts = breakdown.cupti_breakdown(observed, self._port.weights(), measurement.port.median_s)
        launched = [bool(call.device.launches) for call in observed]
        if dropped := sum(call.dropped for call in observed):
            measurement = measurement.warned(f"The breakdown lacks {dropped:,} dropped records.")
        return replace(
            measurement,
            breakdown=parts,
            ran_on=breakdown.where_it_ran(launched, parts, measurement.original.median_s),
            peak_device_bytes=held and held + max(call.transient_bytes for call in observed),
        )

    def _with_kernels(self, measurement: Measurement, device: Device) -> Measurement:
        table = kernels.kernel_table(self._observed, self._port.weights(), device.limits)
        self._symbols = list(table)
        measurement = replace(measurement, kernels=tuple(table.values()))
        if not table or (peaks := self._port.ask(messages.measure_peaks())) is None:
            return measurement
        self._peaks = peaks
        return replace(
            measurement,
            peak_gb_per_s=self._peaks.gb_per_s,
            peak_gflop_per_s=self._peaks.gflop_per_s_64,
        )
