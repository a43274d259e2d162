"""A rerun reaches nothing outside itself, while its own processes may talk to each other."""

import os
import signal
import socket
import subprocess
import sys

import pytest

from tests.support.capturing import run_for, write_project
from tests.support.containing import finished
from workbench.containment import Permissions

ATTEMPT = """
import os, socket
try: {}
except OSError: print("denied")
"""


def attempt(tmp_path, statement, **options):
    project = write_project(tmp_path / "p", {"app.py": ATTEMPT.format(statement)})
    return finished(run_for(project), **options)


@pytest.mark.parametrize(
    ("family", "kind", "sending"),
    [
        ("AF_INET", "SOCK_STREAM", "connect({})"),
        ("AF_INET", "SOCK_DGRAM", "sendto(b'x', {})"),
        ("AF_INET", "SOCK_DGRAM", "sendmsg([b'x'], [], 0, {})"),
        ("AF_UNIX", "SOCK_STREAM", "connect({})"),
        ("AF_UNIX", "SOCK_DGRAM", "sendto(b'x', {})"),
        ("abstract", "SOCK_STREAM", "connect({})"),
    ],
)
def test_a_server_is_reached_only_if_that_is_allowed(tmp_path_factory, family, kind, sending):
    folder = tmp_path_factory.mktemp("s")
    address = {"AF_INET": ("127.0.0.1", 0), "AF_UNIX": f"{folder}/s"}.get(family, f"\0{folder}")
    family = family.replace("abstract", "AF_UNIX")
    with socket.socket(getattr(socket, family), getattr(socket, kind)) as server:
        server.bind(address)
        server.setblocking(False)
        receive = server.accept if kind == "SOCK_STREAM" else lambda: server.recv(1)
        if kind == "SOCK_STREAM":
            server.listen()
        sending = sending.format(repr(server.getsockname()))
        statement = f"socket.socket(socket.{family}, socket.{kind}).{sending}"
        done = attempt(folder / "a", statement)
        assert done.stdout == "denied\n" and len(done.effects.denied) == 1
        with pytest.raises(BlockingIOError):
            receive()
        allowed = attempt(folder / "b", statement, permissions=Permissions(effects=True))
        assert (allowed.stdout, allowed.effects.denied) == ("", []) and receive()


def test_the_program_may_serve_itself(tmp_path):
    statement = (
        "server = socket.create_server(('127.0.0.1', 0)); "
        "client = socket.create_connection(server.getsockname()); client.send(b'x'); "
        "print(server.accept()[0].recv(1))"
    )
    done = attempt(tmp_path, statement)
    assert (done.stdout, done.effects.denied) == ("b'x'\n", [])


def test_a_named_pipe_is_not_drained(tmp_path):
    os.mkfifo(pipe := tmp_path / "jobs")
    with open(pipe, "rb+", buffering=0) as jobs:
        jobs.write(b"job")
        done = attempt(tmp_path, f"os.read(os.open({str(pipe)!r}, os.O_RDONLY), 3)")
        assert done.effects.denied == [f"uses the named pipe {pipe}"] and jobs.read(3) == b"job"


def test_another_process_gets_no_signal(tmp_path):
    waiting = [sys.executable, "-c", "input()"]
    with subprocess.Popen(waiting, stdin=subprocess.PIPE) as other:
        done = attempt(tmp_path, f"os.kill({other.pid}, 0); os.kill({other.pid}, 15)")
        other.communicate(b"\n")
    assert other.returncode == 0
    assert done.effects.denied == ["signals a process that it did not start"]


def test_the_programs_own_signals_and_ending_are_as_ever(tmp_path):
    statement = (
        "import signal, subprocess; child = subprocess.Popen(['sleep', '60']); "
        "child.send_signal(signal.SIGSTOP); os.waitpid(child.pid, os.WUNTRACED); child.kill(); "
        "print(child.wait(), flush=True); os.kill(os.getpid(), signal.SIGTERM)"
    )
    done = attempt(tmp_path, statement)
    assert (done.status, done.stdout, done.effects.denied) == (-signal.SIGTERM, "-9\n", [])
