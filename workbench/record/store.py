"""A run's folder. Reading one never unpickles, executes, or follows a path out of it."""

import hashlib
import os
import re
import tempfile
import time
import tokenize
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from ports.facts import Region, RegionFacts
from ports.source.project import Project
from workbench.disk import full_disk
from workbench.errors import WorkbenchError
from workbench.record.check import Check
from workbench.record.hotspot import Hotspot
from workbench.record.target import FORMAT, RunInfo
from workbench.scratch import remove_abandoned

RUNS_FOLDER = ".gpubench"
INFO_FILE = "run.json"
FACTS_FILE = "facts.json"
PRIVATE_FOLDER = 0o700
MAX_SLUG_LENGTH = 80

Record = TypeVar("Record")
Stamp = tuple[int, int, int]


class _Header(msgspec.Struct):
    format: int


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        self._project = Project(self._read_source)  # one, so that analyses of it are made once
        self._facts: dict[Region, tuple[Stamp, RegionFacts]] = {}

    @classmethod
    def create(cls, out: Path | None = None) -> Self:
        """A new run at `out`, or in a fresh folder under `.gpubench/`."""
        try:
            if out is None:
                Path(RUNS_FOLDER).mkdir(exist_ok=True)
                Path(RUNS_FOLDER, ".gitignore").write_text("*\n")
                for info in Path(RUNS_FOLDER).glob(f"*/{INFO_FILE}"):
                    remove_abandoned(info.parent)
                stamp = time.strftime("%Y%m%d-%H%M%S-")
                return cls(Path(tempfile.mkdtemp(prefix=stamp, dir=RUNS_FOLDER)))
            out.mkdir(parents=True, exist_ok=True)
            if any(out.iterdir()):
                raise WorkbenchError(f"{out} is not empty. Give --out a new folder.")
            out.chmod(PRIVATE_FOLDER)
        except OSError as error:
            raise full_disk(str(error), out or Path()) or WorkbenchError(
                f"Cannot make the run folder: {error}. Give --out a folder that you can write."
            ) from error
        return cls(out)

    @classmethod
    def open(cls, folder: Path) -> Self:
        run = cls(folder)
        if not run.path(INFO_FILE).is_file():
            raise WorkbenchError(f"{folder} is not a saved run. `gpubench runs` lists them.")
        found = run.read(INFO_FILE, _Header).format
        if found > FORMAT:
            raise WorkbenchError(
                f"{folder} has run format {found}, and this gpubench reads up to {FORMAT}. "
                "Upgrade gpubench to open it."
            )
        run.info()  # another tool's run.json must not pass: `runs clean` would remove its folder
        remove_abandoned(run.folder)
        return run

    @property
    def shown_folder(self) -> str:
        """The folder as the user would type it."""
        here = Path.cwd()
        return str(
            self.folder.relative_to(here) if self.folder.is_relative_to(here) else self.folder
        )

    def path(self, *parts: str | Path) -> Path:
        """A path inside the run. Runs come from other people, so links and `..` are refused."""
        try:
            path = self.folder.joinpath(*parts).resolve()
        except (RuntimeError, ValueError) as error:  # a loop of links, or a null byte
            raise WorkbenchError(f"{self.folder}: {error}. Do not trust this run.") from error
        if not path.is_relative_to(self.folder):
            raise WorkbenchError(
                f"{Path(*parts)} points outside the run {self.folder}. Do not trust this run."
            )
        return path

    def read(self, name: str | Path, record_type: type[Record]) -> Record:
        try:
            return msgspec.json.decode(self.path(name).read_bytes(), type=record_type)
        except (OSError, msgspec.DecodeError) as error:
            raise WorkbenchError(
                f"Cannot read {self.folder / name}: {error}. Copy the run again, or record it anew."
            ) from error

    def write(self, name: str | Path, record: object) -> None:
        with self.replacing(name) as temporary:
            temporary.write_bytes(encode_record(record))

    @contextmanager
    def replacing(self, name: str | Path) -> Iterator[Path]:
        """A file to write, which then takes the place of `name` at once: readers never see half."""
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary = path.with_name(f".{path.name}.{os.urandom(6).hex()}")  # ranks may share a pid
        try:
            yield temporary
            temporary.replace(path)
        except OSError as error:
            error.filename = error.filename or str(path)  # a failed write names no file
            raise
        finally:
            temporary.unlink(missing_ok=True)

    def info(self) -> RunInfo:
        return self.read(INFO_FILE, RunInfo)

    def save_info(self, info: RunInfo) -> None:
        self.write(INFO_FILE, info)

    def source_path(self, file: str) -> Path:
        """The copy, byte for byte, of a project file as it was when the program ran."""
        return self.path("sources", file)

    def source_files(self) -> list[str]:
        folder = self.path("sources")
        return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())

    def save_source(self, file: str, content: bytes) -> None:
        if not self.source_path(file).exists():
            with self.replacing(Path("sources", file)) as temporary:
                temporary.write_bytes(content)

    def project(self) -> Project:
        return self._project

    def _read_source(self, file: str) -> str | None:
        if not self.source_path(file).is_file():
            return None
        with tokenize.open(self.source_path(file)) as source:
            return source.read()

    def capture_folder(self, region: Region) -> Path:
        return self.path("captures", region_slug(region))

    def facts(self, region: Region) -> RegionFacts | None:
        """Read only when they have changed: those of a web of objects take megabytes."""
        if not (path := self.capture_folder(region) / FACTS_FILE).exists():
            return None
        if (stamp := stamp_of(path)) != self._facts.get(region, [None])[0]:
            self._facts[region] = stamp, self.read(path, RegionFacts)
        return self._facts[region][1]

    def save_facts(self, facts: RegionFacts) -> None:
        path = self.capture_folder(facts.region) / FACTS_FILE
        if facts != self.facts(facts.region):
            with self.replacing(path) as temporary:
                temporary.write_bytes(msgspec.json.encode(facts))
        self._facts[facts.region] = stamp_of(path), facts

    def checks(self) -> list[Check]:
        return [self.read(path, Check) for path in sorted(self.path("checks").glob("*.json"))]

    def save_check(self, check: Check) -> None:
        """Replaces an earlier check of the same region with the same library."""
        self.write(Path("checks", f"{region_slug(check.region)}_{check.library}.json"), check)

    def named_hotspots(self) -> list[Hotspot]:
        """Hotspots that the user asked for, which the sampler need not have seen."""
        return [self.read(path, Hotspot) for path in sorted(self.path("named").glob("*.json"))]

    def save_named_hotspot(self, hotspot: Hotspot) -> None:
        self.write(Path("named", f"{_distinct_slug(hotspot.location)}.json"), hotspot)


def stamp_of(path: Path) -> Stamp:
    """It changes whenever the file is written."""
    found = path.stat()
    return found.st_ino, found.st_mtime_ns, found.st_size


def encode_record(record: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record))


def slug(text: str) -> str:
    return re.sub(r"\W+", "_", text, flags=re.ASCII).strip("_").lower()


def region_slug(region: Region) -> str:
    stem = region.file.removesuffix(".py")
    return _distinct_slug(f"{stem}:{region.function}:{region.first_line}:{region.last_line}")


def _distinct_slug(text: str) -> str:
    """A slug alone would give `a/b` and `a_b`, or any two names in Chinese, the same file."""
    digest = hashlib.sha256(text.encode()).hexdigest()[:6]
    return slug(f"{slug(text)[-MAX_SLUG_LENGTH:]}_{digest}")
