"""Keep reruns and replays from changing the user's files or reaching outside."""

from .calls import real_files
from .guard import BLOCKED_FILE, SETTINGS_VARIABLE, EffectBlocked, Sandbox, contained, install, show

__all__ = [
    "BLOCKED_FILE",
    "SETTINGS_VARIABLE",
    "EffectBlocked",
    "Sandbox",
    "contained",
    "install",
    "real_files",
    "show",
]
