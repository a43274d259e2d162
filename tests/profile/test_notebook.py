import json

import pytest

from ports.source.project import Project
from tests.support.applying import output
from tests.support.profiling import PRELUDE, record, write_files
from workbench.errors import WorkbenchError
from workbench.profile.notebook import convert, place, with_places, write_script
from workbench.profile.ranking import find_hotspot


def notebook(*sources):
    code = [{"cell_type": "code", "source": source.splitlines(True)} for source in sources]
    return json.dumps({"cells": [{"cell_type": "markdown", "source": "# Title"}, *code]})


@pytest.mark.parametrize(
    ("cell", "python", "left_out"),
    [
        ("%matplotlib inline\nx = 1", "pass  # %matplotlib inline\nx = 1", []),
        ("if x:\n    !ls -l", "if x:\n    pass  # !ls -l", ["!ls -l"]),
        ("%%time\nx = 1", "# %%time\nx = 1", []),
        ("%timeit -n 3 -r1 f(x)", "f(x)", []),
        ("%%bash\nrm x", "# %%bash\n# rm x", ["%%bash"]),
        ("np.sum?", "pass  # np.sum?", []),
        ("x = (7\n% 2)\ns = '''\n!keep\n'''", "x = (7\n% 2)\ns = '''\n!keep\n'''", []),
    ],
)
def test_ipython_lines_become_python(cell, python, left_out):
    script = convert(notebook(cell), "n.ipynb")
    assert script.text.partition("# %% cell 1\n")[2] == python + "\n"
    assert script.left_out == left_out


def test_empty_cells_and_late_future_imports_compile():
    script = convert(notebook("", "x = 1", "from __future__ import annotations"), "n.ipynb")
    assert compile(script.text, "n", "exec").co_names[0] == "__future__"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (notebook("x = 1", "y = 2\nfiles = !ls"), "cell 2, has a syntax error on line 2"),
        (notebook("await fetch()"), "cell 1, has a syntax error on line 1"),
        ("print('hello')", "not a notebook"),
    ],
)
def test_what_cannot_run_is_refused_with_its_place(tmp_path, text, message):
    (tmp_path / "n.ipynb").write_text(text)
    with pytest.raises(WorkbenchError, match=message):
        write_script(tmp_path / "n.ipynb")


def test_a_notebook_runs_in_its_folder_and_its_hotspots_are_named_by_cell(tmp_path):
    loop = "for _ in until_sampled():\n    for _ in range(500_000):\n        pass"
    write_files(tmp_path, {"lab/beside.py": "", "lab/data.txt": "42"})
    text = notebook(PRELUDE, "import beside\ndisplay(open('data.txt').read())\n!ls", loop)
    (tmp_path / "lab/my analysis.ipynb").write_text(text)
    recorded = record(tmp_path, argv=["lab/my analysis.ipynb"])
    assert recorded.info.target.exit_code == 0
    assert recorded.hotspots[0].title == "cell 3"
    assert recorded.info.notes == ("These need IPython, and were not run: !ls.",)
    assert recorded.run.source_path("beside.py").exists()
    assert (tmp_path / "lab/my analysis.ipynb").read_text() == text


def test_run_cd_and_env_do_what_they_do_in_ipython(tmp_path):
    helper = "import sys\nrate = 2\ndef scaled(x): return x * rate\nprint(__name__, sys.argv[1:])"
    files = {"tools.py": helper, "my data/n.txt": "21", "setup.ipynb": notebook("name = 'data'")}
    write_files(tmp_path, files)
    cells = [
        "%run setup.ipynb\n%run tools.py --size {1 + 2} 'a b'\nrate = 0",
        "%env MODE=$name\n%cd 'my $name'\nmode = %env MODE",
        "print(scaled(int(open('n.txt').read())), mode)\n%cd -\nprint(open('tools.py').read(6))",
    ]
    (tmp_path / "n.ipynb").write_text(notebook(*cells))
    assert write_script(tmp_path / "n.ipynb") == ()
    printed = output(tmp_path, ".gpubench/n.ipynb.py")[0].splitlines()
    assert printed == ["__main__ ['--size', '3', 'a b']", "42 data", "import"]


def test_places_are_cells_and_lines():
    file = ".gpubench/my study.ipynb.py"
    text = convert(notebook("x = 1", "x = 2\ndef f():\n    pass"), "n").text
    project = Project({file: text}.get)
    line = project[file].lines.index("def f():") + 1
    assert place(project, file, line) == "my study.ipynb, cell 2, line 2"
    assert with_places(project, f"At {file}:{line}-{line + 1}: no. a.py:3") == (
        "At my study.ipynb, cell 2, lines 2-3: no. a.py:3"
    )
    for name in ("my study.ipynb:2:3", "my study.ipynb:f"):
        assert find_hotspot(name, project, [], [file]).line == line
    with pytest.raises(WorkbenchError, match="no code cell 3"):
        find_hotspot("my study.ipynb:3:1", project, [], [file])
