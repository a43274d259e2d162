"""What a page asks of the application, and the link that carries it there."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from panels.session import Snapshot
from workbench.apply.choice import Selection
from workbench.record.check import Check
from workbench.record.hotspot import Hotspot
from workbench.record.store import Run


@dataclass(frozen=True)
class FindFunction:
    name: str


@dataclass(frozen=True)
class ShowDuring:
    """Limit the hotspots and the flame graph to a stretch of time."""

    during: tuple[float, float] | None


@dataclass(frozen=True)
class ShowPort:
    hotspot: Hotspot
    check: Check


@dataclass(frozen=True)
class ShowVerdict:
    hotspot: Hotspot
    check: Check


@dataclass(frozen=True)
class WritePort:
    hotspot: Hotspot
    library: str


@dataclass(frozen=True)
class RacePorts:
    hotspot: Hotspot


@dataclass(frozen=True)
class CheckOwnPort:
    hotspot: Hotspot
    reference: str  # FILE:FUNCTION


@dataclass(frozen=True)
class Recheck:
    hotspot: Hotspot
    check: Check
    then: Callable[[Check], object]
    edit_first: bool = False
    thorough: bool = False


@dataclass(frozen=True)
class Inspect:
    hotspot: Hotspot
    check: Check
    tool: str


@dataclass(frozen=True)
class ShowPatch:
    selection: Selection


@dataclass(frozen=True)
class ApplyPatch:
    selection: Selection


@dataclass(frozen=True)
class UndoPatch:
    pass


@dataclass(frozen=True)
class ExportTest:
    check: Check
    file_name: str


@dataclass(frozen=True)
class Share:
    """To the clipboard, or else to a file."""

    text: str
    file_name: str
    copy: bool = True


@dataclass(frozen=True)
class OpenRun:
    run: Run


@dataclass(frozen=True)
class CompareWith:
    run: Run


Message = (
    FindFunction | ShowDuring | ShowPort | ShowVerdict | WritePort | RacePorts | CheckOwnPort
    | Recheck | Inspect | ShowPatch | ApplyPatch | UndoPatch | ExportTest | Share | OpenRun
    | CompareWith
)  # fmt: skip


class Link(Protocol):
    """Snapshots come down, and messages go up."""

    @property
    def snapshot(self) -> Snapshot: ...

    def port_source(self, name: str) -> str: ...

    def post(self, message: Message) -> None:
        """Handled at once. In Textual's queue, keys that were typed ahead would overtake it."""
