"""Several ranks in one run. mpirun and torchrun are looked for on PATH, with their own Pythons."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.profiling import GPUBENCH, read, record, write_app
from workbench.errors import WorkbenchError
from workbench.profile.balance import rank_balance
from workbench.profile.launch import LaunchOptions, prepare
from workbench.profile.ranking import Ranker
from workbench.profile.ranks import Rank, current_rank

UNEVEN = """
    def work(seconds):
        began = time.time()
        while time.time() - began < seconds:
            sum(range(10_000))

    def exchange():
        {exchange}

    {setup}
    exchange()
    work(4 if rank == 0 else 0.5)
    exchange()
    """
MPI = UNEVEN.format(
    setup="from mpi4py import MPI; comm = MPI.COMM_WORLD; rank = comm.rank",
    exchange="assert comm.allreduce(1) == 2",
)
TORCH = UNEVEN.format(
    setup="import torch, torch.distributed as d; d.init_process_group('gloo'); rank = d.get_rank()",
    exchange="d.all_reduce(torch.ones(1))",
)


def as_slurm_task(monkeypatch, number):
    monkeypatch.setenv("SLURM_PROCID", str(number))
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")


def test_the_innermost_launcher_gives_the_rank(monkeypatch):
    assert current_rank() is None
    as_slurm_task(monkeypatch, 1)
    assert current_rank() == Rank(1, 2)
    monkeypatch.setenv("RANK", "5")
    monkeypatch.setenv("WORLD_SIZE", "8")
    assert current_rank() == Rank(5, 8)


def test_ranks_make_one_run_that_ends_with_the_last_of_them(tmp_path, monkeypatch):
    program = "rest()\nsys.exit(3 * int(os.environ['SLURM_PROCID']))"
    states = []
    for number in (1, 0):
        as_slurm_task(monkeypatch, number)
        part = {"RUN_FOLDER": str(tmp_path / f"run/ranks/{number}")}
        states.append((recorded := record(tmp_path, program, env=part)).info.state)
    assert states == ["recording", "finished"]
    assert (recorded.info.ranks, recorded.info.target.exit_code) == (2, 3)
    assert recorded.info.notes[-1].startswith("Rank 1: The program failed")
    assert recorded.profile.windows[-1].rank == 0
    assert {window.rank for window in recorded.profile.windows} == {0, 1}
    assert recorded.names[0] == "rest"
    with pytest.raises(WorkbenchError, match="not empty"):
        record(tmp_path, program)


def test_ranks_need_a_shared_folder_that_holds_nothing_else(tmp_path, monkeypatch):
    write_app(tmp_path, "")
    as_slurm_task(monkeypatch, 0)
    for out, message in ((None, "Give --out a folder that all"), (tmp_path, "not empty")):
        with pytest.raises(WorkbenchError, match=message):
            prepare(LaunchOptions(["app.py"], out=out, cwd=tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("launcher", "module", "program"),
    [
        (["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2"], "mpi4py", MPI),
        (
            [
                "torchrun",
                "--standalone",
                "--local-addr=127.0.0.1",
                "--nproc-per-node=2",
                "--no-python",
            ],
            "torch",
            TORCH,
        ),
    ],
    ids=["mpirun", "torchrun"],
)
def test_a_real_launcher_shows_imbalance_and_communication(tmp_path, launcher, module, program):
    if (found := shutil.which(launcher[0])) is None:
        pytest.skip(f"{launcher[0]} is not on PATH")
    python = shutil.which("python", path=Path(found).parent) or sys.executable
    if subprocess.run([python, "-c", f"import {module}"], capture_output=True).returncode:
        pytest.skip(f"{python} has no {module}")
    write_app(tmp_path, program)
    profile = [*GPUBENCH, "profile", "--python", python, "--out", "run", "app.py"]
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*launcher, *profile], cwd=tmp_path, env=env, check=True)
    recorded = read(tmp_path / "run")
    assert (recorded.info.state, recorded.info.target.exit_code) == ("finished", 0)
    assert set(recorded.names[:3]) > {"work", "exchange"}
    balance = rank_balance(Ranker(recorded.run.project()).spent(recorded.profile))
    assert balance.imbalance > 1.3
    assert balance.ranks[1].communicating_s > balance.ranks[0].communicating_s + 1
