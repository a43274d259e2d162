import ast
from importlib import resources

import pytest

from ports.bundle import SUPPORT_BANNER, NameClash, standalone, with_saved_support

PORT = '''"""About the port."""

import math

from ports.runtime.fallback import Fallback

{top}
def root(x):
    if x < 0:  # the user's comment
        raise Fallback("negative")
    return math.sqrt(x)
'''


def test_a_bundled_port_comes_first_and_needs_no_gpubench():
    source = standalone(PORT.format(top=""))
    assert "ports.runtime" not in source
    assert source.index("# the user's comment") < source.index(SUPPORT_BANNER)
    exec(source, module := {})
    assert (module["__doc__"], module["root"](9)) == ("About the port.", 3)
    with pytest.raises(module["Fallback"]):
        module["root"](-1)


def test_support_that_is_needed_while_importing_goes_before_the_port():
    exec(standalone(PORT.format(top="ERRORS = (Fallback,)")), module := {})
    assert module["ERRORS"] == (module["Fallback"],)


def test_a_name_that_both_define_is_refused():
    with pytest.raises(NameClash, match="Fallback"):
        standalone(PORT.format(top="Fallback = 3"))


def test_a_port_keeps_the_support_that_it_was_checked_with_but_not_an_unchecked_edit():
    body = PORT.format(top="")
    current = standalone(body)
    older = current.replace("(Exception)", "(ValueError)")
    assert with_saved_support(body, current) == body
    assert with_saved_support(body, older) == older != current
    assert with_saved_support(body.replace("runtime.fallback", "runtime.gone"), older) == older
    assert with_saved_support(body, older.replace("x < 0", "x < 1")) == body
    assert with_saved_support(body, older + "def (") == body


def test_no_two_runtime_modules_define_one_name():
    homes = {}
    for file in resources.files("ports.runtime").iterdir():
        for node in ast.parse(file.read_text()).body if file.name.endswith(".py") else ():
            targets = [getattr(node, "target", None), *getattr(node, "targets", ())]
            for name in filter(
                None, [getattr(node, "name", None), *(getattr(t, "id", None) for t in targets)]
            ):
                homes.setdefault(name, set()).add(file.name)
    assert "Fallback" in homes
    assert {name: files for name, files in homes.items() if len(files) > 1} == {}
