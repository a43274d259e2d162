"""A program's IR as the passes leave it, and the questions that tests ask of it."""

from contextlib import contextmanager
from unittest import mock

from ports import ir
from ports.ir import walk
from ports.schedule import passes


class Stages:
    def __init__(self):
        self.after = {}  # the body, by the name of a pass
        self.changed_by = set()

    @contextmanager
    def watching(self):
        inspect = passes._inspect

        def record(program, name, changed):
            self.after[name] = self.last = program.body
            self.changed_by |= {name} if changed else set()
            if name == passes.PASSES[-1].name:
                self.program = program  # whose loops are not yet shared among threads
            inspect(program, name, changed)

        with mock.patch.object(passes, "_inspect", record):
            yield

    @property
    def kernels(self):
        return [s for s in walk.statements(self.last) if isinstance(s, ir.Kernel)]

    @property
    def allocations(self):
        return [s for s in walk.statements(self.last) if isinstance(s, ir.Alloc)]

    def expressions(self, kind):
        found = (part for expr in walk.expressions(self.last) for part in walk.parts(expr))
        return [part for part in found if isinstance(part, kind)]

    @property
    def calls(self):
        """The names of the functions that host code calls, with repeats."""
        return [call.name for call in self.expressions(ir.Call)]
