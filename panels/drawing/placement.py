"""The user's code beside a port: where each line runs, why, and where data is moved."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache

from rich.text import Text

from panels.drawing.source import folded, highlighted
from panels.drawing.text import dim, paragraph
from ports.port import LineNote
from ports.source.project import Project, SourceFile
from workbench import units
from workbench.profile.notebook import place, shown_line
from workbench.record.check import Check
from workbench.report.phrases import blocker_text

MARKS = {
    "gpu": ("GPU", "bold green"),
    "cpu": ("CPU", "bold cyan"),
    "python": (" py", "bold yellow"),
}
NOTE_COLOURS = {"parallel": "green", "library": "cyan", "sequential": "yellow", "host": "yellow"}
REMARK_INDENT = " " * 9

Place = tuple[str, int]


def annotated(project: Project, check: Check, width: int) -> list[Text]:
    """The region, and then those lines of its helpers that the port has a note on."""
    region, notes = check.region, defaultdict[Place, list[LineNote]](list)
    for note in check.port.notes if check.port else ():
        notes[note.file, note.line].append(note)
    reasons = {(each.file, each.line): blocker_text(each) for each in check.blockers}
    if refusal := check.declined:
        reasons.setdefault((refusal.file, refusal.line), refusal.reason)
    own = [(region.file, line) for line in range(region.first_line, region.last_line + 1)]
    elsewhere = sorted((notes.keys() | reasons.keys()) - set(own))
    lines, said, previous = list(_boundary(check, "up", width)), list[Text](), None
    for file, number in [*own, *elsewhere]:
        source = project.get(file)
        if source is None or not 0 < number <= len(source.lines):
            continue
        if previous not in (None, (file, number - 1)) or (file, number) in elsewhere[:1]:
            lines.append(dim(f"{REMARK_INDENT}··· {place(project, file, number)}"))
        previous, here = (file, number), notes[file, number]
        code = _code(source)[number - 1]
        gutter = Text.assemble(
            _mark(check, here, code.plain), dim(f" {shown_line(source, number):>4} ")
        )
        lines += folded(gutter, code, width)
        # A run of lines with the same remark has it once.
        before, said = said, list(_remarks(here, reasons.get((file, number))))
        for remark in said if said != before else ():
            lines += paragraph(remark, width, REMARK_INDENT)
        if (file, number) == own[-1]:
            lines += _boundary(check, "down", width)
    return lines


def legend(check: Check) -> str:
    if check.port is None or check.port.mode != "function":
        return ""
    if check.port.device == "gpu":
        return " · py: in Python, ⇅: a transfer"
    return " · CPU: compiled, py: in Python"


@lru_cache(maxsize=8)
def _code(source: SourceFile) -> Sequence[Text]:
    return highlighted("\n".join(source.lines))


def _mark(check: Check, notes: list[LineNote], code: str) -> Text | str:
    port, blank = check.port, "   "
    if port is None or port.mode != "function" or code.strip()[:1] in ("", "#"):
        return blank
    where = next((note.place for note in notes if note.place), "")
    if not where and notes and notes[0].kind == "host":
        where = "python"
    # Only an outlined port has a note on every line that it compiles.
    unsaid = "" if port.parts and not notes else port.device or ""
    return Text.assemble(MARKS.get(where or unsaid, blank))


def _remarks(notes: list[LineNote], reason: str | None) -> Iterator[Text]:
    for note in notes:
        if note.text and note.place != "python":
            yield Text.assemble((f"↳ {note.kind}: {note.text}", NOTE_COLOURS[note.kind]))
        if note.transfer:
            yield Text.assemble((f"⇅ {note.transfer}", "bold magenta"))
    if reason:
        yield Text.assemble((f"↳ {reason}", "yellow"))


def _boundary(check: Check, way: str, width: int) -> list[Text]:
    """What crosses the bus on entering or leaving a region, as measured for the whole call."""
    port = check.port
    if port is None or port.mode != "function" or port.device != "gpu":
        return []
    parts = check.measurement.breakdown if check.measurement else None
    moved_bytes = (parts.h2d_bytes if way == "up" else parts.d2h_bytes) if parts else None
    text = "inputs go to the GPU" if way == "up" else "results come back"
    if moved_bytes is not None:
        text += f" ({units.size(moved_bytes)} {way} in a call)"
    return paragraph(Text.assemble((f"⇅ {text}", "bold magenta")), width, REMARK_INDENT)
