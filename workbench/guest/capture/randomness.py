"""The global random generators, which a region may share with the rest of the program."""

from __future__ import annotations

import importlib
import pickle
import sys
from typing import Any

# Each module's getter and setter.
_GENERATORS = {
    "random": ("getstate", "setstate"),
    "numpy.random": ("get_state", "set_state"),
    "torch": ("get_rng_state", "set_rng_state"),
}
_OBJECTS_IN = ("random", "numpy.random")  # whose functions are methods of one hidden generator


def global_random_states(modules: Any = _GENERATORS) -> dict[str, Any]:
    """Of the modules that the program has imported."""
    getters = {name: getattr(sys.modules.get(name), _GENERATORS[name][0], None) for name in modules}
    return {name: getter() for name, getter in getters.items() if getter}


def restore_random_states(states: dict[str, Any]) -> None:
    for name, state in states.items():
        getattr(importlib.import_module(name), _GENERATORS[name][1])(state)


def global_generator(module: str) -> Any:
    """The generator behind `np.random.rand` or `random.random`."""
    return importlib.import_module(module).random.__self__


def global_generator_ids() -> dict[int, str]:
    return {id(global_generator(module)): module for module in global_random_states(_OBJECTS_IN)}


def random_marks() -> dict[str, bytes]:
    """The states, in a form that can be compared."""
    return {name: pickle.dumps(s) for name, s in global_random_states(_OBJECTS_IN).items()}


class RandomUse:
    """Finds out whether the program draws from a global generator that the region advanced."""

    def __init__(self) -> None:
        self.used_later = False
        self._left: dict[str, bytes] = {}  # where the region left each one that it draws from

    @property
    def drew(self) -> bool:
        return bool(self._left)

    def outside(self) -> dict[str, bytes]:
        """Call on entering the region, and at the program's end."""
        marks = random_marks()
        self.used_later |= any(marks.get(name) != mark for name, mark in self._left.items())
        return marks

    def on_exit(self, before: dict[str, bytes]) -> None:
        self._left.update(item for item in random_marks().items() if item[1] != before.get(item[0]))
