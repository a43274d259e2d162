import threading

import pytest


@pytest.fixture(autouse=True)
def without_earlier_tests_threads(monkeypatch):
    """A port keeps nothing on the device while another thread could look at it."""
    running, earlier = threading.enumerate, {*threading.enumerate()} - {threading.current_thread()}
    monkeypatch.setattr(threading, "enumerate", lambda: [t for t in running() if t not in earlier])
