"""Run captured calls again, without the program around them."""

from ..capture.rebuild import Unreplayable
from .call import Call, FellBack, LoadedPort, RanInPython, load_call, load_port

__all__ = [
    "Call",
    "FellBack",
    "LoadedPort",
    "RanInPython",
    "Unreplayable",
    "load_call",
    "load_port",
]
