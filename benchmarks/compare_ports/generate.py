"""Write out the ports of captured cases, with whichever version of `ports` is on the path.

Standard input is a JSON list of [case file, target, output file].
"""

import dataclasses
import json
import sys
from pathlib import Path
from typing import Any

import msgspec

from ports import registry
from ports.facts import RegionFacts
from ports.port import Declined

# Taken from the registry because its own module has moved between versions.
Project = vars(registry)["Project"]


def outcome(case: dict[str, Any], target: str) -> str:
    facts = msgspec.convert(case["facts"], RegionFacts)
    try:
        port = registry.generate(target, Project(case["sources"].get), facts)
    except Declined as refusal:
        return f"declined {refusal}\n"
    except Exception as error:  # a fault in a generator is an outcome to compare, too
        return f"crashed {error!r}\n"
    fields = ("entry", "arguments", "mode", "device", "requires", "rules", "knobs")
    lines = [f"{field}: {getattr(port, field)}" for field in fields]
    lines += ["note: {}:{} {}: {}".format(*dataclasses.astuple(note)) for note in port.notes]
    return "\n".join(["ported", *lines, port.body])


if __name__ == "__main__":
    for case_file, target, output in json.load(sys.stdin):
        Path(output).write_text(outcome(json.loads(Path(case_file).read_text()), target))
