"""How the workbench starts guest code in the user's interpreter."""

from pathlib import Path

GUEST_FOLDER = Path(__file__).parent / "guest"


def guest_command(python: str, module: str, *arguments: str) -> list[str]:
    """The command line that runs `main()` of a guest module."""
    return [python, str(GUEST_FOLDER / "boot.py"), module, *arguments]
