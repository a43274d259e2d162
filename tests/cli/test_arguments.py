import subprocess
import sys

import pytest

from workbench.cli.main import execute, parse


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "program",
    [
        ["app.py"],
        ["app.py", "--out", "x", "-h", "--", "--budget"],
        ["app.py", "-m", "x", ""],
        ["-m", "pkg", "--python", "3", "--no-rerun"],
    ],
)
def test_all_that_follows_the_program_is_its_own(program):
    args = parse(["run", "--budget", "5", "--allow-effects", "--with=cpu", *program])
    assert args.program == program
    assert (args.budget, args.libraries, args.out, args.no_rerun) == (5, ["cpu"], None, False)


def test_project_defaults_give_way_to_the_command_line(tmp_path):
    (tmp_path / "pyproject.toml").write_text(
        '\ufeff[tool.gpubench]\r\nbudget = 30\r\nwith = ["cupy"]\r\nno-rerun = true\r\n'
    )
    args = parse(["run", "app.py"])
    assert (args.budget, args.libraries, args.no_rerun) == (30, ["cupy"], True)
    args = parse(["run", "--budget", "2", "--with", "cpu", "app.py"])
    assert (args.budget, args.libraries) == (2, ["cpu"])


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("budgt = 3", "no setting 'budgt'"),
        ("budget = -1", "not a positive number"),
        ('with = ["fortran"]', "choose from"),
        ('no-rerun = "yes"', "true or false"),
        ("budget = ", "not valid TOML"),
    ],
)
def test_a_bad_default_names_its_file_and_cause(tmp_path, capsys, setting, message):
    (tmp_path / "pyproject.toml").write_text(f"[tool.gpubench]\n{setting}\n")
    assert execute(["run", "app.py"]) == 2
    said = capsys.readouterr().err
    assert message in said
    assert "pyproject.toml" in said


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["run"], "Name the program"),
        (["run", "missing.py"], "missing.py"),
        (["run", "--port", "port.py", "app.py"], "FILE:FUNCTION"),
        (["run", "--port", "absent.py:work", "app.py"], "Cannot read the port"),
        (["run", "--port", "port.py:wrok", "app.py"], "defines no wrok"),
        (["run", "--port", "broken.py:work", "app.py"], "not valid Python"),
        (["report", "nowhere"], "not a saved run"),
        (["example", "nothing"], "potential_map"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(tmp_path, capsys, command, message):
    (tmp_path / "app.py").write_text("open('ran', 'w')")
    (tmp_path / "port.py").write_text("def work(): ...")
    (tmp_path / "broken.py").write_text("def work(:")
    assert execute(command) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()


def test_bash_completes_the_flags(capsys):
    assert execute(["completion", "bash"]) == 0
    ask = "COMP_WORDS=(gpubench run --hot); COMP_CWORD=2; _shtab_gpubench; echo ${COMPREPLY[@]}"
    script = f"{capsys.readouterr().out}\n{ask}"
    shell = subprocess.run(["bash"], input=script, capture_output=True, text=True)
    assert shell.stdout.split() == ["--hotspot"]


def test_headless_commands_load_neither_textual_nor_a_numeric_library():
    probe = (
        "import sys, workbench.cli.main, workbench.check.pipeline, workbench.report.html\n"
        "workbench.cli.main.build_parser()\n"
        "print({'textual', 'cupy', 'numba', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"
