"""Support code in other languages. In a port, `ports.bundle` puts the text in the call's place."""

from importlib import resources


def pasted(*files: str) -> str:
    folder = resources.files("ports.runtime")
    return "\n".join(folder.joinpath(file).read_text(encoding="utf-8") for file in files)
