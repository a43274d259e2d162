"""Save a run of this version, for later versions to open: `python -m tests.release.save_run ZIP`.

The archive is what `gpubench runs pack` gives, with the JSON report of the day beside it, and with
this machine's paths and identities taken out. A released archive is never made again.

With `--demo` before the ZIP, on a GPU, it makes the run that `gpubench demo` opens.
"""

import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import msgspec

from workbench.record.samples import SAMPLES_FILE, Chunk, append_chunk, read_chunks

PROGRAM = "potential_map.py"
FRAMES = "10"
RELEASE_RUN = (
    f"--budget 10 --hotspot potential --with cpu --with cuda --with cupy {PROGRAM} {FRAMES}"
)
DEMO_RUN = "--budget 20 --with cuda --with cupy --with cpu ripple_tank.py 1300"
REPORT_FILE = "report.json"
GPU_UUID = re.compile(rb"(?:GPU|MIG)-[0-9a-f-]{36}")
KERNEL_BUILD = re.compile(rb"(?<=Linux )(\d+\.\d+)\S*")


def gpubench(folder, *arguments):
    command = [sys.executable, "-m", "gpubench", *arguments]
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE).stdout


def anonymous(content, project):
    content = content.replace(sys.executable.encode(), b"python3")
    content = content.replace(sys.prefix.encode(), b"/venv")
    content = KERNEL_BUILD.sub(rb"\1", content)
    return GPU_UUID.sub(b"GPU-0", content.replace(bytes(project), b"/project"))


def anonymise_samples(path, project):
    chunks = [msgspec.json.encode(chunk) for chunk, _ in read_chunks(path, 0)]
    path.unlink()
    for chunk in chunks:
        append_chunk(path, msgspec.json.decode(anonymous(chunk, project), type=Chunk))


def save_run(archive, project, arguments):
    gpubench(project, "example", arguments[-2])
    gpubench(project, "run", "--out", "run", "--python", sys.executable, *arguments)
    anonymise_samples(project / "run" / SAMPLES_FILE, project)
    report = gpubench(project, "report", "run", "--format", "json")
    gpubench(project, "runs", "pack", "run")
    with (
        zipfile.ZipFile(project / "run.zip") as packed,
        zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as saved,
    ):
        saved.writestr(REPORT_FILE, anonymous(report, project))
        for name in packed.namelist():
            saved.writestr(name, anonymous(packed.read(name), project))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run = DEMO_RUN if "--demo" in sys.argv else RELEASE_RUN
        save_run(Path(sys.argv[-1]), Path(folder).resolve(), run.split())
