"""`--format speedscope`: one sampled profile for each thread."""

import json
import shlex

from workbench.report.contents import Contents
from workbench.report.flame import stack_seconds


def render_speedscope(contents: Contents) -> str:
    profile = contents.findings.profile
    frames = [{"name": item.name, "file": item.file, "line": item.line} for item in profile.frames]
    profiles = [
        {
            "type": "sampled",
            "name": thread,
            "unit": "seconds",
            "startValue": 0,
            "endValue": sum(seconds.values()),
            "samples": [profile.stacks[stack] for stack in seconds],
            "weights": list(seconds.values()),
        }
        for thread, seconds in stack_seconds(profile).items()
    ]
    document = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": "gpubench",
        "name": shlex.join(contents.findings.info.target.argv),
        "shared": {"frames": frames},
        "profiles": profiles,
    }
    return json.dumps(document) + "\n"
