"""What the CuPy port can be asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ports.port import Precision


@dataclass(frozen=True)
class Replacement:
    """What a port calls in place of a library function. It is given arrays on the device."""

    expression: str
    imports: tuple[str, ...]
    returns: Literal["array", "arrays", "anything"] = "array"


@dataclass(frozen=True)
class Partner:
    """Another library, whose port this is because it supplies the replacements."""

    library: str
    title: str
    module: str
    if_unused: str  # why the port is declined if it calls none of them
    observations: Replacement | None = None  # what tells the check how the port ran


@dataclass(frozen=True)
class CupyOptions:
    replacements: Mapping[str, Replacement] = field(default_factory=dict)  # by public dotted name
    precision: Precision = "full"
    partner: Partner | None = None
