"""Settings that reach a program and all its children through the environment.

Every Python that is profiled may import this, so it imports next to nothing itself.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Variable(Generic[Value]):
    def __init__(
        self, name: str, parse: Callable[[str], Value], spell: Callable[[Value], str] = str
    ) -> None:
        self.name, self._parse, self._spell = name, parse, spell

    def holding(self, value: Value) -> dict[str, str]:
        """To add to an environment."""
        return {self.name: self._spell(value)}

    def read(self) -> Value:
        return self._parse(os.environ[self.name])

    def read_if_set(self, environment: Mapping[str, str] = os.environ) -> Value | None:
        return self._parse(environment[self.name]) if self.name in environment else None


def _hooks(text: str) -> list[str]:
    return list(filter(None, text.split(",")))


HOOKS = Variable("GPUBENCH_HOOKS", _hooks, ",".join)  # each one's `install()` is called at start-up
RECORDER_PID = Variable("GPUBENCH_RECORDER_PID", int)
SPOOL_FOLDER = Variable("GPUBENCH_SPOOL", str)  # for the self-sampler's batches
TRACE_FOLDER = Variable("GPUBENCH_TRACE_FOLDER", str)
TRACE_PROJECT = Variable("GPUBENCH_TRACE_PROJECT", str)
REQUESTS_FOLDER = Variable("GPUBENCH_CAPTURE", str)  # with a file for each region to capture
OUTPUTS_FOLDER = Variable("GPUBENCH_OUTPUTS", str)  # for copies of what the real run prints
CONTROL_FOLDER = Variable("GPUBENCH_SANDBOX", str)  # set only under a supervisor
