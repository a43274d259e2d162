import pytest

from ports.bundle import standalone
from ports.registry import generate
from tests.support.porting import facts_for, load_module, scope_of


@pytest.fixture
def define(tmp_path):
    """The module of a program's source."""
    return lambda source: load_module(tmp_path / "user_program.py", source)


@pytest.fixture
def ported(tmp_path):
    """A function's port, loaded alone, as a function of the same arguments with `.module`."""

    def load(library, function, *arguments):
        port = generate(library, *facts_for(function, arguments))
        module = load_module(tmp_path / "library_port.py", standalone(port.body))

        def call(*given):
            return getattr(module, port.entry)(*map(scope_of(function, *given).get, port.arguments))

        call.module, call.port = module, port
        return call

    return load
