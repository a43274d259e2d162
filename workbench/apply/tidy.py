"""Lay generated files out as `ruff` does at its defaults, so that they pass a project's checks."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

# Ruff's other fixes could change what a kernel computes: `min` for an `if`, or `x != x`.
_HARMLESS_FIXES = "I001,F401,RET501,PLR1711"


def tidied(files: Mapping[str, str]) -> dict[str, bytes]:
    """Advice on style that a file cannot take is turned off by name, in its first line."""
    with tempfile.TemporaryDirectory() as scratch:
        paths = {name: Path(scratch, "package", name).resolve() for name in files}
        for name, path in paths.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(files[name].encode())
        found = _ruff(
            scratch, "check", "--fix", "--fixable", _HARMLESS_FIXES, "--output-format=json"
        )
        _ruff(scratch, "format")
        rules: dict[Path, set[str]] = {}
        for finding in json.loads(found or "[]"):
            if not finding["code"].startswith(("F8", "invalid")):  # faults, which should show
                rules.setdefault(Path(finding["filename"]), set()).add(finding["code"])
        return {name: _excused(rules.get(path)) + path.read_bytes() for name, path in paths.items()}


def _excused(rules: set[str] | None) -> bytes:
    return f"# ruff: noqa: {', '.join(sorted(rules))}\n".encode() if rules else b""


def _ruff(folder: str, *arguments: str) -> bytes:
    command = [sys.executable, "-m", "ruff", *arguments, "--isolated", "--no-cache", "package"]
    return subprocess.run(command, cwd=folder, capture_output=True).stdout
