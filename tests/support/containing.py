"""Run programs in containment, on a machine from which some means are taken away."""

import contextlib
import http.server
import sys
import threading
from typing import NamedTuple

from tests.support.capturing import options_for
from workbench.check.capture.sandboxed import SandboxedRun
from workbench.guest.messages.sandbox import Effects
from workbench.guest.sandbox.syscalls import Syscall

NAMESPACES = [Syscall(272, 97, "unshare")]
PTRACE = [Syscall(101, 117, "ptrace")]
LANDLOCK = [Syscall(444, 444, "landlock_create_ruleset")]
# As a container does it, and as a user who is not root: with no capability left.
_WITHOUT = """
import contextlib, os, sys
from workbench.guest.sandbox import kernel, syscalls
kernel._install_filter([
    (syscalls.Syscall(int(n), int(n), ""), kernel._answers(kernel._ERRNO | 1))
    for n in sys.argv[1].split()
])
for capability in range(64):
    with contextlib.suppress(OSError):
        kernel.set_option(24, capability)
os.execv(sys.argv[2], sys.argv[2:])
"""


def without(forbidden, command):
    numbers = " ".join(str(syscall.number) for syscall in forbidden)
    return [sys.executable, "-c", _WITHOUT, numbers, *map(str, command)]


class Finished(NamedTuple):
    status: int
    stdout: str
    stderr: str
    effects: Effects
    contents: dict


def finished(run, afresh=True, **options):
    with SandboxedRun(run, options_for(run, **options), afresh=afresh) as program:
        status, effects = program.wait(120), program.end()
        contents = {}
        for name, real in (effects.written | effects.temporary).items():
            with open(real, "rb") as file:
                contents[name] = file.read()
        streams = program.stdout.read_text(), program.stderr.read_text()
        return Finished(status, *streams, effects, contents)


def tree(folder):
    """All that a change to the user's files would show in."""
    return {
        str(path.relative_to(folder)): (status.st_mode, status.st_mtime_ns, path.read_bytes())
        if path.is_file() and not path.is_symlink()
        else status.st_mode
        for path in folder.rglob("*")
        if not {"__pycache__", ".gpubench"} & {*path.parts} and (status := path.lstat())
    }


@contextlib.contextmanager
def mock_server():
    """Its URL, and the paths that were posted to."""
    posts = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            posts.append(self.path)
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", posts
        server.shutdown()
