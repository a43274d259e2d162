import sys
from pathlib import Path

import pytest

from tests.support.profiling import write_files
from workbench.errors import WorkbenchError
from workbench.profile import sources
from workbench.profile.file_names import name_file
from workbench.profile.launch import LaunchOptions, prepare
from workbench.profile.program import default_python, resolve_target
from workbench.profile.project import find_project

TREE = {
    "home/notes.txt": "",
    "repo/pyproject.toml": "",
    "repo/app.py": "import os, helper\nfrom pkg.deep import tool",
    "repo/helper.py": "",
    "repo/unused.py": "",
    "repo/pkg/__init__.py": "",
    "repo/pkg/__main__.py": "from . import deep",
    "repo/pkg/deep/__init__.py": "",
    "repo/pkg/deep/tool.py": "def late():\n    from ..shared import x",
    "repo/pkg/shared.py": "",
    "repo/scripts/alone.py": "import numpy",
    "repo/scripts/user.py": "from pkg import shared",
    "repo/.venv/pyvenv.cfg": "",
    "repo/.venv/bin/tool": "#!/usr/bin/env python\n",
    "repo/.venv/src/cloned/__init__.py": "",
}


@pytest.fixture
def tree(tmp_path):
    write_files(tmp_path, TREE)
    return tmp_path


@pytest.mark.parametrize(
    ("cwd", "argv", "project"),
    [
        ("repo", ["app.py"], "repo"),
        ("repo", ["scripts/alone.py"], "repo"),
        ("repo", ["-m", "pkg"], "repo"),
        ("repo", ["-m", "pytest"], "repo"),
        ("home", ["../repo/app.py"], "repo"),
        ("home", ["../repo/scripts/alone.py"], "repo/scripts"),
        ("home", ["../repo/scripts/user.py"], "repo"),
        ("home", ["../repo/pkg/deep/tool.py"], "repo"),
        ("home", ["../repo/.venv/bin/tool"], "home"),
        ("repo/scripts", ["user.py"], "repo"),
    ],
)
def test_the_project_is_where_the_programs_own_code_is(tree, cwd, argv, project):
    assert resolve_target(argv, None, tree / cwd).project == str(tree / project)


@pytest.mark.parametrize("argv", [["tool"], ["-m", "pkg"]])
def test_an_editable_install_is_the_project_from_any_folder(tree, monkeypatch, argv):
    write_files(tree, {"bin/tool": f"#!{sys.executable}\nimport sys, numpy\nfrom pkg import main"})
    (tree / "bin/tool").chmod(0o755)
    monkeypatch.setenv("PATH", str(tree / "bin"))
    monkeypatch.setenv("PYTHONPATH", str(tree / "repo"))
    assert resolve_target(argv, None, tree / "home").project == str(tree / "repo")


@pytest.mark.parametrize(
    ("file", "named"),
    [
        ("pkg/shared.py", ("pkg/shared.py", None)),
        ("{}/.venv/lib/python3.12/site-packages/numpy/fft/a.py", ("numpy/fft/a.py", "numpy")),
        ("{}/.venv/bin/tool", ("tool", "tool")),
        ("{}/.venv/src/cloned/__init__.py", ("cloned/__init__.py", "cloned")),
        ("{}/conda/lib/python3.13t/json/decoder.py", ("json/decoder.py", "json")),
        ("/usr/lib64/python3.10/re.py", ("re.py", "re")),
        ("<frozen importlib._bootstrap>", ("importlib/_bootstrap.py", "importlib")),
        ("{}/run/captures/pickler.py", ("gpubench/captures/pickler.py", "gpubench")),
        ("<string>", ("<string>", "<generated>")),
        ("torn\0name", ("torn\0name", "<generated>")),
    ],
)
def test_only_the_users_own_files_have_no_library(tree, file, named):
    repo = tree / "repo"
    assert name_file(file.format(repo), repo, repo, repo / "run") == named


def saved_sources(tree):
    run = prepare(LaunchOptions(["app.py"], out=tree / "run", cwd=tree / "repo"))
    return {str(path.relative_to(run.path("sources"))) for path in run.folder.rglob("*.py")}


def test_the_run_keeps_what_the_program_imports_and_no_more(tree):
    assert saved_sources(tree) == {
        "app.py", "helper.py", "pkg/__init__.py", "pkg/deep/__init__.py", "pkg/deep/tool.py",
        "pkg/shared.py",
    }  # fmt: skip


def test_a_source_past_the_size_limit_is_left_out(tree):
    (tree / "repo/helper.py").write_bytes(b"#" * (sources.MAX_SOURCE_BYTES + 1))
    assert "helper.py" not in saved_sources(tree)


@pytest.mark.parametrize(
    ("argv", "python", "message"),
    [
        (["missing.py"], None, "Cannot find missing.py"),
        (["-m"], None, "Name the program"),
        (["ls"], None, "not a Python script"),
        (["python", "app.py"], None, "not a Python script"),
        (["scripts"], None, "has no __main__.py"),
        (["app.py"], "/no/python", "Check --python"),
        (["app.py", "caf\udce9"], None, "not UTF-8"),
    ],
)
def test_a_program_that_cannot_start_makes_no_run(tree, argv, python, message):
    with pytest.raises(WorkbenchError, match=message):
        prepare(LaunchOptions(argv, python, tree / "run", cwd=tree / "repo"))
    assert not (tree / "run").exists()


def test_the_default_interpreter_is_the_active_environments(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").symlink_to(sys.executable)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path))
    assert Path(default_python()) == tmp_path / "bin/python"
    monkeypatch.delenv("CONDA_PREFIX")
    assert default_python() == sys.executable


@pytest.mark.parametrize(
    ("line", "widens"),
    [
        ("sys.path.insert(0, '../model')", True),
        ('sys.path.append("../model/")', True),
        ("sys.path.append('../other')", False),
        ("pass", False),
    ],
)
def test_a_neighbouring_folder_that_the_program_imports_from(tmp_path, line, widens):
    (tmp_path / ".git").mkdir()
    for file, text in {
        "runs/main.py": f"import sys\n{line}\nimport growth",
        "model/growth.py": "",
    }.items():
        (tmp_path / file).parent.mkdir()
        (tmp_path / file).write_text(text)
    found = find_project(tmp_path / "runs/main.py", tmp_path / "runs")
    assert found == (tmp_path if widens else tmp_path / "runs")
