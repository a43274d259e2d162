"""A run as an archive to send: masked, and without captured data or the program's output."""

import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from ports.facts import RegionFacts
from workbench.errors import WorkbenchError
from workbench.record.check import Check
from workbench.record.hotspot import Hotspot
from workbench.record.samples import SAMPLES_FILE, DamagedChunk, encode_chunk, read_chunks
from workbench.record.sharing import data
from workbench.record.sharing.mask import Mask, whole_word
from workbench.record.store import FACTS_FILE, INFO_FILE, Run, encode_record
from workbench.record.target import RunInfo
from workbench.record.trace import TRACE_FOLDER


def pack(run: Run, archive: Path) -> list[str]:
    """Returns what the receiver will miss, beyond the data and the output."""
    packer = _Packer(run)
    try:
        packed = zipfile.ZipFile(archive, "x", zipfile.ZIP_DEFLATED)
    except (FileExistsError, FileNotFoundError, PermissionError) as error:
        raise WorkbenchError(f"Cannot write {archive}: {error}. Choose another -o.") from error
    try:
        with packed:
            for inside, content in packer.files():
                packed.writestr(str(archive.stem / inside), content)
    except BaseException:
        archive.unlink()
        raise
    return packer.losses


class _Packer:
    def __init__(self, run: Run) -> None:
        self.losses: list[str] = []
        self._run = run
        self._mask = Mask(run)
        self._facts = {
            path: run.read(path, RegionFacts) for path in self._found(f"captures/*/{FACTS_FILE}")
        }
        self._names = {
            name for facts in self._facts.values() for name in data.data_names(facts, self._mask)
        }
        self._prose_mask = Mask(run)
        self._prose_mask.hide(data.unquoted(name) for name in self._names if name[0] in "'\"")

    def files(self) -> Iterator[tuple[Path, bytes]]:
        """Each kind of file is named here, so a new kind stays private until it is."""
        run, mask = self._run, self._mask
        for path in self._found(INFO_FILE, f"ranks/*/{INFO_FILE}"):
            yield path, encode_record(mask.record(run.read(path, RunInfo)))
        for path in self._found(SAMPLES_FILE, f"ranks/*/{SAMPLES_FILE}"):
            yield path, b"".join(self._samples(path))
        for path in self._found("named/*.json"):
            yield path, encode_record(mask.record(run.read(path, Hotspot)))
        for path, facts in self._facts.items():
            yield path, encode_record(mask.record(data.facts_without(facts, self._names)))
        for path in self._found(f"{TRACE_FOLDER}/*.jsonl"):
            yield path, b"".join(self._trace(path))
        for path in self._found("sources/**/*"):
            content = run.path(path).read_bytes()
            if (masked := mask.source_file(content)) != content:
                self.losses.append(f"A secret in {path.relative_to('sources')} is masked.")
            yield path, masked
        yield from self._checks_and_ports()

    def _checks_and_ports(self) -> Iterator[tuple[Path, bytes]]:
        for path in self._found("checks/*.json"):
            check = self._run.read(path, Check)
            if check.port and not all(
                map(self._is_shareable, (check.port.body, *check.port.parts.values()))
            ):
                self.losses.append(f"{check.source} names a secret or the data, and is left out.")
                check = replace(check, port=None, source=None)
            yield path, encode_record(self._check(check))
            if check.source and (port := self._run.path(check.source)).is_file():
                yield port.relative_to(self._run.folder), self._mask.source_file(port.read_bytes())

    def _check(self, check: Check) -> Check:
        has_facts = self._run.facts(check.region) is not None
        said = self._prose_mask.record(
            data.check_without_data(check, self._mask, has_facts=has_facts)
        )
        port = check.port and replace(
            check.port, notes=self._prose_mask.record(check.port.notes), blockers=said.blockers
        )
        return replace(
            said, hotspot=check.hotspot, region=check.region, source=check.source, port=port
        )

    def _is_shareable(self, port: str) -> bool:
        """A port with a word changed would be another port under the same verdict."""
        quoted = (name for name in self._names if not name.isidentifier())
        spellings = {text for name in quoted for text in (name, name.replace("'", '"'))}
        return self._mask.code(port) == port and not any(
            text in port and re.search(whole_word(text), port) for text in spellings
        )

    def _samples(self, path: Path) -> Iterator[bytes]:
        try:
            for chunk, _ in read_chunks(self._run.path(path), 0):
                yield encode_chunk(self._prose_mask.record(chunk))
        except DamagedChunk:
            self.losses.append(f"The damaged end of {path} is left out.")

    def _trace(self, path: Path) -> Iterator[bytes]:
        with self._run.path(path).open("rb") as lines:
            for line in lines:
                try:
                    batch = msgspec.json.decode(line, type=dict)
                except msgspec.DecodeError:
                    return  # the program was killed while it wrote this line
                said = {part: batch[part] for part in ("markers", "notes") if part in batch}
                yield msgspec.json.encode(batch | self._prose_mask.record(said)) + b"\n"

    def _found(self, *globs: str) -> list[Path]:
        paths = (path for glob in globs for path in sorted(self._run.folder.glob(glob)))
        files = (path for path in paths if path.is_file() and not path.is_symlink())
        return [path.relative_to(self._run.folder) for path in files]
