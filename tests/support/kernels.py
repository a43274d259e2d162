"""A real Jupyter kernel, in a folder of its own."""

import contextlib
import os
import sys
from typing import NamedTuple

import pytest


class Ran(NamedTuple):
    ok: bool
    text: str  # all that it printed and displayed, and its error
    offered: str | None


@contextlib.contextmanager
def kernel_in(folder, **env):
    """Gives a function that runs one cell."""
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import KernelManager

    home = folder.parent / "jupyter"
    home.mkdir(exist_ok=True)
    manager = KernelManager(transport="ipc", connection_file=str(home / "k.json"))
    manager.kernel_spec.argv[0] = sys.executable
    manager.start_kernel(cwd=folder, env=os.environ | {"IPYTHONDIR": str(home)} | env)
    client = manager.client()
    client.start_channels()

    def run(code):
        texts = []

        def note(message):
            content = message["content"]
            texts.append(content.get("text") or content.get("evalue") or "")
            texts.extend([content["data"]["text/plain"], "\n"] if "data" in content else [])

        reply = client.execute_interactive(code, output_hook=note, timeout=280)["content"]
        offered = next((each["text"] for each in reply.get("payload", ())), None)
        return Ran(reply["status"] == "ok", "".join(texts), offered)

    try:
        client.wait_for_ready(120)
        yield run
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
