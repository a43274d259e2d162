"""Regenerate cucim_names.json: `python -m tools.cucim_names`. It needs cuCIM, no GPU."""

import importlib
import inspect
import json

from ports.advise.coverage import CUCIM_TABLE

MODULES = (
    "color", "exposure", "feature", "filters", "measure", "metrics", "morphology", "registration",
    "restoration", "segmentation", "transform", "util",
)  # fmt: skip
# These give objects that hold device arrays, float32 for float64, or other random numbers.
LEFT_ON_THE_HOST = ("regionprops", "regionprops_table", "estimate_transform", "random_noise")


def shared_functions(module: str) -> list[str]:
    original = importlib.import_module(f"skimage.{module}")
    ported = importlib.import_module(f"cucim.skimage.{module}")
    return [
        name
        for name in dir(original)
        if not name.startswith("_")
        and name not in LEFT_ON_THE_HOST
        and inspect.isfunction(getattr(ported, name, None))
    ]


def main() -> None:
    table = {
        "cucim": importlib.import_module("cucim").__version__,
        "functions": {module: " ".join(shared_functions(module)) for module in MODULES},
    }
    CUCIM_TABLE.write_text(json.dumps(table, indent=1) + "\n")


if __name__ == "__main__":
    main()
