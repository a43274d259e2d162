import json

import pytest

from tests.support.applying import git_apply, keep
from tests.support.capturing import options_for, run_for, write_project
from workbench.apply.patch import build_patch
from workbench.apply.write import apply_patch, undo
from workbench.errors import WorkbenchError
from workbench.profile.notebook import write_script
from workbench.progress import Progress

SCRIPT = ".gpubench/study.ipynb.py"
LOOP = "%%time\ntotal = 0\nfor k in range(4):\n    %time total += k\nprint(total, 'é')"


def saved(*sources, indent=1, newline="\n"):
    code = [{"cell_type": "code", "outputs": [], "source": s.splitlines(True)} for s in sources]
    document = {"cells": [{"cell_type": "markdown", "source": "# Title"}, *code]}
    text = json.dumps(document, indent=indent, ensure_ascii=False) + "\n"
    return text.replace("\n", newline).encode()


def run_with_port(tmp_path, notebook):
    project = write_project(tmp_path / "p", {"study.ipynb": notebook})
    write_script(project / "study.ipynb")
    run = run_for(project, ["study.ipynb"])
    run.save_source(SCRIPT, (project / SCRIPT).read_bytes())
    keep(run, "def port(total): return (total + 6,)", ["total"], "total +=", SCRIPT)
    return project, run


PATCHED_LOOP = """%%time
total = 0
if ported := fast_ports.study_loop():
    (total,) = ported.result
else:
    for k in range(4):
        %time total += k
print(total, 'é')"""


def test_the_notebook_itself_is_verified_written_and_undone(tmp_path):
    before = saved("import math\n%matplotlib inline", LOOP)
    project, run = run_with_port(tmp_path, before)
    said = apply_patch(run, options_for(run), Progress(), required_speedup=0.0)
    assert "Wrote fast_ports/, study.ipynb" in said
    opening = "import math\nimport fast_ports\n%matplotlib inline"
    assert (project / "study.ipynb").read_bytes() == saved(opening, PATCHED_LOOP)
    undo(run, project)
    assert (project / "study.ipynb").read_bytes() == before


def test_a_notebook_without_imports_gets_a_cell_and_keeps_its_layout(tmp_path):
    project, run = run_with_port(tmp_path, saved(LOOP, indent=2, newline="\r\n"))
    git_apply(build_patch(run, project), project)
    content = (project / "study.ipynb").read_bytes()
    sources = ["".join(cell["source"]) for cell in json.loads(content)["cells"]]
    assert sources == ["# Title", "import fast_ports", PATCHED_LOOP]
    assert content.startswith(b'{\r\n  "cells"') and content.count(b"\n") == content.count(b"\r\n")


def test_only_a_change_to_its_code_stops_the_patch(tmp_path):
    project, run = run_with_port(tmp_path, saved(LOOP))
    (project / "study.ipynb").write_bytes(saved(LOOP).replace(b"Title", b"Results"))
    assert b"Results" in build_patch(run, project).changes[-1].after
    (project / "study.ipynb").write_bytes(saved(LOOP.replace("4", "5")))
    with pytest.raises(WorkbenchError, match=r"^study\.ipynb has changed"):
        build_patch(run, project)


def test_the_diff_to_read_is_of_cells_also_in_a_report(tmp_path):
    project, run = run_with_port(tmp_path, saved("x = 1", LOOP))
    for folder in (project, run.source_path(".")):
        diff = build_patch(run, folder).diff_to_read.decode()
        assert "+++ study.ipynb, a new cell\n@@ -0,0 +1 @@\n+import fast_ports\n" in diff
        assert "+++ study.ipynb, cell 2\n" in diff and "\n-for k in range(4):\n" in diff
        assert "cell 1" not in diff and '"source"' not in diff
