"""`python boot.py MODULE ARGS` runs `MODULE.main()` of the guest package, under a private name."""

import importlib
import importlib.util
import os
import sys
from types import ModuleType

GUEST_PACKAGE = "_gpubench_guest"


def load_package(name: str, folder: str) -> ModuleType:
    """Import the package in `folder` as `name`, without putting its parent on `sys.path`."""
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(
            name, os.path.join(folder, "__init__.py"), submodule_search_locations=[folder]
        )
        assert spec is not None and spec.loader is not None
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


if __name__ == "__main__":
    guest_folder = os.path.dirname(os.path.realpath(__file__))
    # Python put this folder first on the path, where our modules would hide the user's.
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != guest_folder]
    load_package(GUEST_PACKAGE, guest_folder)
    importlib.import_module(f"{GUEST_PACKAGE}.{sys.argv.pop(1)}").main()
