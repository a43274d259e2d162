"""Commands, flags, exit codes and report fields that were released, and must stay."""

import re
from pathlib import Path

import pytest

from tests.release.promises import promises
from workbench.apply.trial import NotVerified
from workbench.cli import report
from workbench.cli.defaults import SETTINGS
from workbench.cli.main import execute
from workbench.errors import ProgramFailed, WorkbenchError

PROMISED = set(Path(__file__).with_name("promises.txt").read_text().splitlines())
ROOT = Path(__file__).parents[2]
USER_PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
MANUAL = "".join(path.read_text() for path in USER_PAGES)


def test_nothing_that_was_promised_is_gone():
    assert PROMISED - set(promises()) == set()


def test_no_promised_field_has_gained_a_type():
    """A script that was promised a number is not ready for null."""
    fields = {line.partition(": ")[0] for line in PROMISED if ": " in line}
    assert {line for line in promises() if line.partition(": ")[0] in fields} <= PROMISED


def test_the_settings_of_pyproject_toml_stay():
    assert set(SETTINGS) >= {
        "python", "device", "duration", "blocking", "self-sample", "gpu-trace", "with", "rtol",
        "atol", "budget", "capture-limit", "no-rerun", "allow-effects", "scheduler",
        "require-speedup",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("failure", "exit_code"),
    [
        (NotVerified, 1),
        (WorkbenchError, 2),
        (OSError, 2),
        (ProgramFailed, 3),
        (KeyboardInterrupt, 130),
    ],
)
def test_each_failure_keeps_its_exit_code(monkeypatch, failure, exit_code):
    """tests/cli and tests/apply bring these about with real programs."""

    def fail(args):
        raise failure("It failed.")

    monkeypatch.setattr(report, "_report", fail)
    assert execute(["report", "run"]) == exit_code


def test_the_manual_names_every_flag():
    flags = {word for line in promises() for word in line.split() if word.startswith("--")}
    assert flags - set(re.findall(r"--[a-z-]+", MANUAL)) == set()


def test_the_manual_shows_no_flag_that_a_command_lacks():
    offered = {" ".join(line.split()[:3]) for line in promises()}
    commands = re.findall(r"(gpubench (?!runs)[a-z]+) ([^`|\n#]*)", MANUAL)
    shown = {
        f"{command} {flag}"
        for command, rest in commands
        for flag in re.findall(r"--[a-z-]+", rest.partition(".py ")[0])
    }
    assert shown and shown - offered == set()


def test_the_manuals_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            text = (page.parent / file if file else page).read_text()
            headings = re.findall(r"^#+ (.+)", text.lower(), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in anchors, f"{page.name} links to {file}#{anchor}"


def test_every_page_is_listed():
    for index, folder in (("README.md", "docs"), ("docs/internals/README.md", "docs/internals")):
        pages = {page.name for page in (ROOT / folder).glob("*.md")} - {"README.md"}
        assert {page for page in pages if f"{page})" not in (ROOT / index).read_text()} == set()


def test_the_pages_that_the_code_names_exist():
    for package in ("workbench", "panels", "ports", "benchmarks"):
        for path in (ROOT / package).rglob("*.py"):
            for page in re.findall(r"docs/[\w/-]+\.md", path.read_text()):
                assert (ROOT / page).exists(), f"{path} names {page}"


def test_the_manual_stays_short():
    assert len(MANUAL.split()) < 13_000
