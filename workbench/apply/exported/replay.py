"""`python replay.py NAME` compares a port with the project's source, on the calls in NAME/.

Each side runs in a process and a temporary folder of its own. The port is the one in the project's
fast_ports/, or until there is one, NAME/port.py.
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from workbench.apply.exported.outcome import Outcome, differences
from workbench.apply.exported.side import Side

HERE = Path(__file__).resolve().parent


class Case:
    def __init__(self, name: str) -> None:
        self.folder = HERE / name
        self.about = json.loads((self.folder / "about.json").read_bytes())
        self.project = Path(os.environ.get("PORTS_PROJECT") or HERE / self.about["project"])
        self.project = self.project.resolve()
        self.tolerance = self.about["rtol"], self.about["atol"]
        self.allowances = self.folder / "allowances.pickle"

    def outcome(self, side: str) -> Outcome:
        with tempfile.TemporaryDirectory() as scratch:
            work = Path(scratch, "work")
            files = self.folder / "files"
            shutil.copytree(files, work) if files.is_dir() else work.mkdir()
            command = [sys.executable, "-B", __file__, self.folder.name, side]
            env = os.environ | {"GPUBENCH_PORTS": "off", "TMPDIR": scratch, "MPLBACKEND": "Agg"}
            env["NUMBA_CACHE_DIR"] = scratch
            if status := subprocess.call(command, cwd=work, env=env, stdout=subprocess.DEVNULL):
                sys.exit(status)
            return pickle.loads(Path(scratch, "outcome").read_bytes())


def compare(case: Case) -> None:
    ported, original = case.outcome("port"), case.outcome("original")
    varying, accepted = set(), {}
    if case.allowances.exists():
        varying, accepted = pickle.loads(case.allowances.read_bytes())
    found = differences(original, ported, *case.tolerance)
    for path in varying | accepted.keys():
        found.pop(path, None)
    for side, outcome in enumerate((original, ported)):
        then = {path: pair[side] for path, pair in accepted.items()}
        now = {path: outcome.get(path, "nothing") for path in accepted}
        found |= differences(then, now, *case.tolerance)
    if found:
        lines = [f"  {path}: {how}" for path, how in found.items()][:10]
        sys.exit("\n".join(["The source and the port differ:", *lines]))


def note_allowances(case: Case) -> None:
    """Values that vary by themselves are not compared.

    Where the port is right in another way, as with an eigenvector's sign, each side is held to
    what it gives now. gpubench keeps those only if its own comparison passes.
    """
    ported, original = case.outcome("port"), case.outcome("original")
    varying = set(differences(original, case.outcome("original"), *case.tolerance))
    unlike = differences(original, ported, *case.tolerance).keys() - varying
    accepted = {p: (original.get(p, "nothing"), ported.get(p, "nothing")) for p in unlike}
    if varying or accepted:
        case.allowances.write_bytes(pickle.dumps((varying, accepted)))
    print(json.dumps([len(accepted), sorted(varying)]))


def _refuse_writes(scratch: Path) -> None:
    """Python code may write only in the temporary folder, and in libraries' hidden caches."""

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if is_write and not isinstance(arguments[0], int):
            path = Path(os.fsdecode(arguments[0])).absolute()
            is_cache = any(part.startswith((".", "__pycache__")) for part in path.parts[:-1])
            if not (is_cache or path.is_relative_to(scratch) or path.is_relative_to("/dev")):
                sys.exit(f"The code writes {path}, which a test must not do.")

    sys.addaudithook(watch)


def main(name: str, task: str = "compare") -> None:
    case = Case(name)
    if task in ("compare", "allow"):
        return (compare if task == "compare" else note_allowances)(case)
    scratch = Path.cwd().parent
    _refuse_writes(scratch)
    outcome = dict(Side(case.folder, case.project, case.about, task == "port").outcomes())
    (scratch / "outcome").write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    _running = sys.modules["__main__"]  # the project's script takes its place
    main(*sys.argv[1:])
