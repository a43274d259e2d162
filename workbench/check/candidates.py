"""Ports as files in the run: generated ones, and the user's own."""

import ast
import itertools
import symtable
import tokenize
from pathlib import Path

from ports.bundle import standalone
from ports.facts import MODULE_LEVEL, Region
from ports.port import Port
from workbench.check.job import Candidate
from workbench.errors import WorkbenchError
from workbench.record.check import Check
from workbench.record.store import Run, region_slug, slug

USER_LIBRARY = "user"


def save_port(run: Run, region: Region, port: Port) -> str:
    """Write the standalone module, and return its name in the run."""
    name = f"ports/{_port_stem(run, region)}_{slug(port.library)}.py"
    # A port that has knobs is as gpubench wrote or tuned it: one that was edited loses them.
    earlier = [check.port for check in run.checks() if check.source == name and check.port]
    ours = [port, *(each for each in earlier if each.knobs)]
    if not any(_holds(run.path(name), each) for each in ours):
        _set_aside(run.path(name))
    _write(run, name, port)
    return name


def replace_unedited(run: Run, check: Check, port: Port) -> bool:
    """Put `port` in the place of the check's own. False if that file has been edited since."""
    if not (check.source and check.port and _holds(run.path(check.source), check.port)):
        return False
    _write(run, check.source, port)
    return True


def _holds(path: Path, port: Port) -> bool:
    return path.exists() and path.read_bytes() == standalone(port.body).encode()


def _write(run: Run, name: str, port: Port) -> None:
    if not _holds(run.path(name), port):  # an untouched file keeps what Numba cached for it
        with run.replacing(name) as temporary:
            temporary.write_bytes(standalone(port.body).encode())


def _set_aside(path: Path) -> None:
    """The user may have edited the file that a new port is about to replace."""
    if path.exists():
        names = (path.with_suffix(f".earlier-{number}.py") for number in itertools.count(1))
        path.rename(next(name for name in names if not name.exists()))


def _port_stem(run: Run, region: Region) -> str:
    """The function's name, unless another region of the run goes by it too."""
    shared = any(
        slug(check.region.function) == slug(region.function) and check.region != region
        for check in run.checks()
    )
    if shared or region.kind == "span" or region.function == MODULE_LEVEL:
        return region_slug(region)
    return slug(region.function) or region_slug(region)


def user_candidate(reference: str) -> Candidate:
    """The port that `--port FILE:FUNCTION` names."""
    file, _, function = reference.rpartition(":")
    if not file or not function.isidentifier():
        raise WorkbenchError(f"--port takes FILE:FUNCTION, such as port.py:work, not {reference}.")
    body = read_port(Path(file))
    symbols = symtable.symtable(body, file, "exec").get_symbols()
    if not any(symbol.get_name() == function and symbol.is_local() for symbol in symbols):
        raise WorkbenchError(f"{file} defines no {function}. Check the name after the colon.")
    port = Port(USER_LIBRARY, body, function, mode="user", device=None)
    return Candidate(port, Path(file).resolve())


def read_port(path: Path) -> str:
    """A port's text, fit to be saved as UTF-8 whatever its coding line said."""
    try:
        with tokenize.open(path) as source:
            text, encoding = source.read(), source.encoding
        ast.parse(text, str(path))
    except OSError as error:
        raise WorkbenchError(f"Cannot read the port: {error}. Check its path.") from error
    except (SyntaxError, ValueError) as error:
        raise WorkbenchError(f"{path} is not valid Python: {error}. Mend it first.") from error
    if encoding.startswith("utf-8"):
        return text
    lines = text.split("\n")
    opening = ["" if line.startswith("#") and "coding" in line else line for line in lines[:2]]
    return "\n".join(opening + lines[2:])
