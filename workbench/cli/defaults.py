"""Defaults for flags, from `[tool.gpubench]` in the nearest pyproject.toml."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from workbench.errors import WorkbenchError

SETTINGS = (
    "python", "device", "duration", "blocking", "gpu-trace", "with", "rtol", "atol", "budget",
    "no-rerun", "allow-effects", "require-speedup", "self-sample", "scheduler", "capture-limit",
    "thorough",
)  # fmt: skip
# Under `apply`, `--with` takes ports that were not kept, and `--require-speedup` runs the program.
NOT_FOR_APPLY = ("with", "require-speedup")


def apply_project_defaults(
    args: argparse.Namespace, commands: Mapping[str, argparse.ArgumentParser]
) -> None:
    """Fill in the flags that the command line left out."""
    path = _nearest_pyproject()
    if path is None:
        return
    actions = commands[args.command]._option_string_actions
    for key, value in _read_settings(path).items():
        if key not in SETTINGS:
            raise WorkbenchError(
                f"{path}: [tool.gpubench] has no setting {key!r}. Use: {', '.join(SETTINGS)}."
            )
        action = actions.get(f"--{key}")
        if action is None or getattr(args, action.dest) is not action.default:
            continue
        if args.command == "apply" and key in NOT_FOR_APPLY:
            continue
        if key == "python" and "/" in str(value):
            value = path.parent / str(value)
        try:
            setattr(args, action.dest, _converted(action, value))
        except (ValueError, argparse.ArgumentTypeError) as error:
            raise WorkbenchError(f"{path}: mend {key} in [tool.gpubench]: {error}.") from error


def _nearest_pyproject() -> Path | None:
    candidates = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    return next((path for path in candidates if path.is_file()), None)


def _read_settings(path: Path) -> dict[str, object]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "gpubench" not in text:  # someone else's broken file is no reason to stop
        return {}
    import tomllib

    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise WorkbenchError(f"{path} is not valid TOML: {error}. Mend it.") from error
    match document:
        case {"tool": {"gpubench": dict(settings)}}:
            return settings
        case {"tool": {"gpubench": _}}:
            raise WorkbenchError(f"{path}: tool.gpubench is not a table. Write [tool.gpubench].")
    return {}


def _converted(action: argparse.Action, value: object) -> object:
    if action.nargs == 0:
        if not isinstance(value, bool):
            raise ValueError("it must be true or false")
        return value
    if action.choices is not None:
        names = value if isinstance(value, list) else [value]
        if any(str(name) not in action.choices for name in names):
            raise ValueError(f"choose from {', '.join(action.choices)}")
        return names
    return action.type(str(value)) if callable(action.type) else str(value)
