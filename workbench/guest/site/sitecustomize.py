"""Python imports this at start-up, in the program and in each of its Python children.

It calls `install()` of each guest module named in GPUBENCH_HOOKS, and then gives way to the
`sitecustomize` that it hid, if there is one.
"""

import importlib
import os
import sys

SITE_FOLDER = os.path.dirname(__file__)


def _install_hooks() -> None:
    guest_folder = os.path.dirname(SITE_FOLDER)
    boot_file = os.path.join(guest_folder, "boot.py")
    boot: dict = {"__name__": "boot"}  # type: ignore[type-arg]
    with open(boot_file, "rb") as source:
        exec(compile(source.read(), boot_file, "exec"), boot)
    guest = boot["load_package"](boot["GUEST_PACKAGE"], guest_folder)
    variables = importlib.import_module(f"{guest.__name__}.messages.variables")
    for hook in variables.HOOKS.read_if_set() or ():
        importlib.import_module(f"{guest.__name__}.{hook}").install()


def _import_hidden_sitecustomize() -> None:
    this_module = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this_module)


sys.path[:] = [entry for entry in sys.path if entry != SITE_FOLDER]
try:
    if sys.version_info >= (3, 10):  # noqa: UP036 (the program may start any other Python)
        _install_hooks()
finally:
    _import_hidden_sitecustomize()
