"""What the accelerator modes share: a launcher that leaves the program's code as it is."""

from ports.libraries.rewrite import module_text
from ports.port import LineNote, Port

LAUNCHER = '''\
def install():
    """Call this before the program's own imports."""
    {activation}


def fallbacks():
    """What has run on the CPU since, by line."""
    return {fallbacks}'''


def launcher(
    library: str,
    title: str,
    file: str,
    activation: str,
    requires: tuple[str, ...],
    rules: tuple[str, ...] = (),
    notes: tuple[LineNote, ...] = (),
) -> Port:
    """`activation` names a function of `ports.runtime.accelerators` that takes the log."""
    on_cpu = [f"{note.file}:{note.line}: {note.text}" for note in notes if note.kind == "host"]
    body = module_text(
        f"Run the unedited program under {title}, with managed memory off.",
        [
            f"from ports.runtime.accelerators import {activation}",
            "from ports.runtime.fallback_log import FallbackLog",
        ],
        f"LOG = FallbackLog({file!r})",
        LAUNCHER.format(
            activation=f"{activation}(LOG)",
            fallbacks=f"LOG.lines() + {on_cpu!r}" if on_cpu else "LOG.lines()",
        ),
        "def observations():\n    return list(LOG.remarks.values())",
    )
    return Port(
        library, body, "install", mode="accelerator", requires=requires, rules=rules, notes=notes
    )
