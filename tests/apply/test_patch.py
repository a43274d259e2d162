import os
import subprocess
import sys

import pytest

from ports.source.regions import wider_regions
from tests.support.applying import git_apply, keep, python
from tests.support.capturing import region_holding, run_for, write_project
from workbench.apply.choice import NothingToApply, Selection
from workbench.apply.patch import build_patch
from workbench.check.startup_limits import StartupLimits
from workbench.errors import WorkbenchError

PROGRAM = '''#!/usr/bin/env python
# coding: {coding}
def work(x):
    """Café."""
    # a comment
    return "original"
total = 0
for k in range(3):
    text = """é
  b"""
    total += k
print(work(1), work.__doc__, total, ascii(text))'''
PORT = "def port(*_): return 'ported'"


def patched(tmp_path, source, body=PORT, arguments=(), **about):
    project = write_project(tmp_path / "p", {"app.py": source})
    run = run_for(project)
    keep(run, body, arguments, **about)
    git_apply(build_patch(run, project), project)
    return project


@pytest.mark.parametrize(
    ("name", "coding", "newline", "indent"),
    [
        ("app.py", "utf-8", "\n", "    "),
        ("my données/an app.py", "utf-8-sig", "\r\n", "\t"),
        ('quo"te\\.py', "latin-1", "\n", "  "),
    ],
)
def test_git_takes_the_patch_for_files_as_people_save_them(tmp_path, name, coding, newline, indent):
    text = PROGRAM.format(coding=coding.removesuffix("-sig")).replace("    ", indent)
    subprocess.run(["git", "init", "-q", tmp_path], check=True)  # the project is a part of this
    project = write_project(tmp_path / "p", {name: text.replace("\n", newline).encode(coding)})
    run, before = run_for(project, [name]), python(project, name).stdout
    keep(run, PORT, ["x"], file=name)
    keep(run, "def port(total): return 'new', 30", ["total"], "total +=", name)
    patch = build_patch(run, project)
    git_apply(patch, project)

    assert all((project / change.file).read_bytes() == change.after for change in patch.changes)
    assert python(project, name).stdout == "ported Café. 30 'new'\n"
    assert python(project, name, GPUBENCH_PORTS="off").stdout == before
    content = (project / name).read_bytes()
    assert content.count(newline.encode()) == content.count(b"\n")


@pytest.mark.parametrize(
    "definition",
    [
        "def work(x): return 0",
        "def work(\n    x,\n): y = 0; return y",
        "def work(x):\n    global N\n    N += 1",
        "def work(x):\n    y = 0\n    global N\n    N += 1",
        "def work(x):\n    ported = 0\n    return ported",
        "def work(x):\n    @staticmethod\n    def inner(): pass",
    ],
)
def test_functions_of_any_layout(tmp_path, definition):
    source = f"N = 5\n{definition}\nprint(work(2))\n"
    project = patched(tmp_path, source, "def port(x, N): return x * N", ["x", "N"])
    assert python(project).stdout == "10\n"


def test_a_package_gets_the_module_inside_it(tmp_path):
    files = {
        "sim/__init__.py": "",
        "sim/__main__.py": "from .core.solver import work\nprint(work())\n",
        "sim/core/__init__.py": "",
        "sim/core/solver.py": "from __future__ import annotations\ndef work(): return 0\n",
    }
    project = write_project(tmp_path / "p", files)
    run = run_for(project, ["-m", "sim"])
    keep(run, PORT, file="sim/core/solver.py")
    git_apply(build_patch(run, project), project)
    assert "from .. import fast_ports" in (project / "sim/core/solver.py").read_text()
    assert python(project, "-m", "sim").stdout == "ported\n"


@pytest.mark.parametrize(
    ("path", "importing"),
    [(".", "from lib.solver import work"), ("lib", "from solver import work")],
)
def test_a_patched_library_still_imports_from_other_scripts(tmp_path, path, importing):
    script = f"import sys\nsys.path.append({path!r})\n{importing}\nprint(work())\n"
    files = {
        "scripts/app.py": script,
        "other/app.py": script,
        "lib/solver.py": "def work(): pass\n",
    }
    project = write_project(tmp_path / "p", files)
    run = run_for(project, ["scripts/app.py"])
    keep(run, PORT, file="lib/solver.py")
    git_apply(build_patch(run, project), project)
    assert python(project, "other/app.py").stdout == "ported\n"


def test_ports_with_the_same_names_do_not_collide_and_a_failed_guard_runs_the_original(tmp_path):
    source = """
        class A:
            def work(self, x): return "a"
        def sorted(x): return "s"
        print(A().work(0), A().work(1), sorted(1))
    """
    body = """
        from ports.runtime.fallback import Fallback
        NAME = {!r}
        def port(x):
            if not x:
                raise Fallback("zero")
            return NAME
    """
    project = write_project(tmp_path / "p", {"app.py": source, "fast_ports.py": "mine = 1"})
    run = run_for(project)
    keep(run, body.format("first"), ["x"])
    keep(run, body.format("second"), ["x"], "def sorted")
    git_apply(build_patch(run, project), project)
    assert python(project).stdout == "a first second\n"
    texts = [file.read_text() for file in (project / "fast_ports_2").rglob("*.py")]
    assert "".join(texts).count("class Fallback") == 1


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_without_a_gpu_it_says_so_once(tmp_path, start):
    source = f"""
        import multiprocessing
        def work(x): return x
        if __name__ == "__main__":
            with multiprocessing.get_context({start!r}).Pool(2, maxtasksperchild=1) as pool:
                print(pool.map(work, [1, 2], chunksize=1))
    """
    project = patched(tmp_path, source, f"import cupy\n{PORT}", device="gpu")
    done = python(project, CUDA_VISIBLE_DEVICES="")
    assert done.stdout == "[1, 2]\n"
    assert done.stderr == "fast_ports: no GPU was found, so the original code is used.\n"


def test_ports_warm_up_beside_the_program_unless_it_forks(tmp_path):
    body = f"import sys\nsys.modules['__main__'].warm.set()\n{PORT}"
    source = """
        import threading
        warm = threading.Event()
        import os
        def work(): pass
        print(warm.wait(60))
    """
    assert python(patched(tmp_path, source, body)).stdout == "True\n"
    forking = run_for(write_project(tmp_path / "q", {"app.py": "import joblib"}))
    assert not StartupLimits.of(forking).allow_warming


def test_a_program_that_ends_before_it_needs_the_port_hears_nothing_of_it(tmp_path):
    late = "import threading\nthreading.main_thread().join()\n"
    body = f"{late}import concurrent.futures.thread\n{PORT}"  # which then refuses to load
    assert python(patched(tmp_path, "def work(): pass\n", body)).stderr == ""


def test_a_users_port_takes_the_functions_arguments_and_the_running_script(tmp_path):
    source = "SEEN = []\ndef work(a, *rest, k=2): pass\nwork(1, 5, k=3)\nprint(SEEN)\n"
    body = "from app import SEEN\ndef port(*args, k): SEEN.append((args, k))"
    assert python(patched(tmp_path, source, body, mode="user")).stdout == "[((1, 5), 3)]\n"


def test_an_accelerator_starts_before_the_programs_imports(tmp_path):
    source = '"""Doc."""\nimport json\ndef work(): pass\nprint(__doc__)\n'
    body = "import sys\ndef port(): print('json' in sys.modules)\ndef fallbacks(): return []"
    assert python(patched(tmp_path, source, body, mode="accelerator")).stdout == "False\nDoc.\n"


def test_a_jitted_function_and_numbas_cache(tmp_path):
    source = """
        from numba import njit
        @njit
        def work(x, by=2): return 0
        print(work(4), njit(lambda x: work(x))(4))
    """
    body = """
        import numba
        @numba.njit(cache=True)
        def times(x, by): return x * by
        def port(x, by): return times(x, by), sum(times.stats.cache_hits.values())
    """
    project = patched(tmp_path, source, body, ["x", "by"])
    runs = [subprocess.check_output([sys.executable, "app.py"], cwd=project) for _ in range(2)]
    assert runs == [b"(8, 0) 0\n", b"(8, 1) 0\n"]


def test_of_overlapping_regions_the_best_is_taken(tmp_path):
    source = "def work(): pass\ndef main():\n    for k in range(3):\n        work()\n"
    project = write_project(tmp_path / "p", {"app.py": source})
    run = run_for(project)
    with pytest.raises(NothingToApply):
        build_patch(run, project)
    (loop,) = wider_regions(run.project(), region_holding(run, "def work"), [("app.py", 4)])
    keep(run, PORT, marker="def main", predicted=3.0)
    keep(run, PORT, region=loop, predicted=4.0)
    keep(run, PORT, region=loop, predicted=9.0, library="cupy", verdict="revise")
    assert [(c.region, c.check.library) for c in build_patch(run, project).ports] == [(loop, "cpu")]
    assert [c.check.library for c in build_patch(run, project, Selection(["cupy"])).ports] == [
        "cupy"
    ]


def test_a_file_that_leads_out_of_the_project_is_not_patched(tmp_path):
    project = write_project(tmp_path / "p", {"app.py": "def work(): pass\n"})
    run = run_for(project)
    keep(run, PORT)
    os.replace(project / "app.py", tmp_path / "elsewhere.py")
    (project / "app.py").symlink_to(tmp_path / "elsewhere.py")
    with pytest.raises(WorkbenchError, match="outside the project"):
        build_patch(run, project)
