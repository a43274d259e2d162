"""Matplotlib's objects, by the data that they draw. The rest is caches, callbacks and ids."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from ..facts import is_a

_IGNORED = ("_imcache", "_rgbacache", "_number", "number")


def is_drawing(value: object) -> bool:
    """A subclass of the user's is taken apart as any other object of theirs is."""
    return type(value).__module__.partition(".")[0] in ("matplotlib", "mpl_toolkits")


def drawn_parts(value: Any) -> dict[str, Any]:
    attributes = sorted(getattr(value, "__dict__", {}).items())
    parts = {f".{n}": item for n, item in attributes if _is_data(item) and n not in _IGNORED}
    if is_a(value, "matplotlib.axes", "Axes"):
        parts[".viewLim"] = np.array(value._viewLim.get_points())
    if hasattr(value, "get_clim"):
        parts[".get_clim()"] = [limit and float(limit) for limit in value.get_clim()]
    if is_a(value, "matplotlib.artist", "Artist") and not is_a(value, "matplotlib.axis", "Axis"):
        parts[".get_children()"] = tuple(value.get_children())  # ticks follow from the limits
    return parts


def _is_data(value: object) -> bool:
    if isinstance(value, (list, tuple)):
        return bool(value) and all(map(_is_data, value))
    if isinstance(value, np.ndarray):
        return not value.dtype.hasobject
    is_path = is_a(value, "matplotlib.path", "Path")
    return is_path or (isinstance(value, (str, int, float, np.number)) and type(value) is not bool)


def take_open_figures() -> list[Any]:
    """Those that pyplot holds, which may be all that is left of a result. It lets go of them."""
    if (pyplot := sys.modules.get("matplotlib.pyplot")) is None:
        return []
    figures = [pyplot.figure(number) for number in pyplot.get_fignums()]
    pyplot.close("all")
    return figures
