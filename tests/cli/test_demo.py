"""The run that `gpubench demo` opens."""

import re
import zipfile

from benchmarks.tui_terminal import Terminal
from workbench.cli.demo import RUN_FILE
from workbench.cli.example import examples_folder
from workbench.cli.main import execute

PACK = examples_folder() / RUN_FILE


def test_without_a_terminal_it_reports_a_port_that_ran_on_a_gpu(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert execute(["demo"]) == 0
    assert re.search(r"cuda.* +keep +yes +gpu", capfd.readouterr().out)
    assert not list(tmp_path.iterdir())


def test_it_names_no_path_of_the_machine_that_made_it():
    with zipfile.ZipFile(PACK) as archive:
        texts = [archive.read(name) for name in archive.namelist() if name.endswith(".json")]
    assert not re.findall(rb"/(?:home|root|tmp|work|mnt|opt|scratch)/\S*", b"".join(texts))


def test_its_patch_can_be_read_with_no_project_here(tmp_path):
    with Terminal([str(PACK)], tmp_path) as terminal:
        terminal.wait_for("NVIDIA")
        terminal.press("a")
        terminal.wait_for("import fast_ports")
