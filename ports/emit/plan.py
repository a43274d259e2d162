"""The function that tells, before a GPU call, what memory it needs and what has to travel."""

from collections.abc import Iterable, Iterator, Mapping

from ports import ir
from ports.emit.host import HostPrinter
from ports.emit.memory import formula
from ports.emit.target import Target
from ports.ir import sizes
from ports.schedule.device import DeviceProgram
from ports.schedule.memory.peak import peaks
from ports.schedule.row_split import RowSplit
from ports.schedule.traffic import Box, find_traffic, lengths_read


class PlanPrinter(HostPrinter):
    def __init__(self, target: Target, program: DeviceProgram, parameters: Iterable[str]) -> None:
        super().__init__(target)
        self.program, self.parameters = program, list(parameters)

    def print_plan(
        self, name: str, shared: DeviceProgram, split: RowSplit | None, on_slab: str
    ) -> str:
        """`shared` is the program with its loops shared among threads, which may take memory.

        `on_slab` names the function for a slab, if the split has one of its own.
        """
        self.call_line(name, self.parameters, "def ", ":")
        with self.out.indented():
            opening = f"return {self.imports.use('kernel_device', 'Plan')}("
            options = [*self._memory(shared), *self._traffic(), *self._split(split, on_slab)]
            if self.out.fits(line := f"{opening}{', '.join(options)})"):
                self.out.add(line)
            else:
                self.out.add(opening)
                for option in options:
                    self.out.wrap(f"{option},", first="    ", later="        ")
                self.out.add(")")
        return self.out.text()

    def print_written_rows(self, name: str) -> str:
        """On a CPU, all that an undo has to keep of the arrays that it names."""
        written = find_traffic(self.program).written
        rows = self._parts({buffer: box[:1] for buffer, box in written.items() if box})
        self.call_line(name, self.parameters, "def ", ":")
        self.out.add(f"    return [{', '.join(rows)}]")
        return self.out.text()

    def _memory(self, shared: DeviceProgram) -> Iterator[str]:
        if found := peaks(shared):
            yield f"extra_bytes=lambda: {formula(found, lambda holder: holder.name)}"

    def _traffic(self) -> Iterator[str]:
        traffic = find_traffic(self.program)
        if traffic.unread:
            yield f"unread=[{', '.join(buffer.name for buffer in traffic.unread)}]"
        for option, boxes in ("used", traffic.used), ("written", traffic.written):
            if boxes:
                yield f"{option}=[{', '.join(self._parts(boxes))}]"

    def _parts(self, boxes: Mapping[ir.Buffer, Box]) -> Iterator[str]:
        lengths = lengths_read(self.program)
        for buffer, box in boxes.items():
            ends = [[self.expr(sizes.substitute(e, lengths)).text for e in span] for span in box]
            yield f"({buffer.name}, {', '.join(f'({start}, {stop})' for start, stop in ends)})"

    def _split(self, split: RowSplit | None, on_slab: str) -> Iterator[str]:
        if split:
            places = [self.parameters.index(buffer.name) for buffer in split.arrays]
            options: dict[str, object] = {"halo": split.halo, "row_results": split.row_results}
            options |= {"passes": split.passes * (split.passes > 1), "on_slab": on_slab}
            given = [str(places), *(f"{name}={value}" for name, value in options.items() if value)]
            yield f"split={self.imports.use('kernel_slabs', 'RowSplit')}({', '.join(given)})"
