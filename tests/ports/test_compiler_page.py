"""docs/internals/compiler.md shows what the compiler really does."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from ports import ir
from ports.ir.dump import dump
from ports.outline import generate
from ports.schedule import passes
from tests.support.kernel_ports import Compiled
from tests.support.porting import load_module

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "internals" / "compiler.md").read_text()
SOURCE, HOST_CODE, INLINED, ROW, PASS = re.findall(r"```python\n(.*?)```", PAGE, re.S)
ARGUMENTS = np.linspace(0, 1, 1000), 0.5, np.empty(999)


@pytest.fixture
def slopes(tmp_path):
    return load_module(tmp_path / "app.py", SOURCE).slopes


def test_the_dumps_are_real(tmp_path, slopes, monkeypatch, capsys):
    shown = dict(
        re.findall(r"[Aa]fter `([\w-]+)`[^`]*(?:`\w+`[^`]*)*```text\n(.*?)\n```", PAGE, re.S)
    )
    assert len(shown) == PAGE.count("```text")
    monkeypatch.setenv("GPUBENCH_DUMP_IR", "lower")
    stages = Compiled(tmp_path, slopes, "cuda", ARGUMENTS).ir
    assert capsys.readouterr().err.strip() == f"== slopes after lower:\n{shown.pop('lower')}"
    assert shown == {name: f"{dump(stages.after[name])}\nreturn None" for name in shown}
    assert stages.changed_by == {"lower", *shown, "short-names"}


def test_the_printed_code_is_real(tmp_path, slopes):
    body = Compiled(tmp_path, slopes, "cuda", ARGUMENTS).port.body
    (kernel,) = re.findall(r"```cpp\n(.*?)```", PAGE, re.S)
    assert HOST_CODE in body and kernel in body


def test_the_function_is_the_tables_own():
    family = (ROOT / "ports" / "ops" / "reduce.py").read_text()
    assert INLINED in family and ROW.strip() in family


def test_the_pass_works(tmp_path, monkeypatch):
    added = passes.Pass("halve", load_module(tmp_path / "halving.py", PASS).halve_by_multiplying)
    with_it = partial(passes.schedule, passes=(added, *passes.PASSES))
    monkeypatch.setattr(generate, "schedule", with_it)
    work = load_module(tmp_path / "app.py", "def work(x):\n    return x / 2.0").work
    port = Compiled(tmp_path, work, "cpu", ARGUMENTS[:1])
    assert "halve" in port.ir.changed_by
    assert "divide" not in [op.name for op in port.ir.expressions(ir.Op)]
    assert port.interpret().agrees_on(ARGUMENTS[0])


def test_the_files_that_it_names_exist():
    for path in re.findall(r"`((?:\w+/)+(?:\w+\.py)?)`", PAGE):
        assert any(
            (folder / path).exists() for folder in (ROOT, ROOT / "ports", ROOT / "ports/schedule")
        ), path
