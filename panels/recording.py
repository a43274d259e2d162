"""Start a recording that outlives the terminal, and that can be asked for captures later."""

from collections.abc import Callable
from dataclasses import replace

from workbench.check.capture import live_capture_env
from workbench.check.job import CheckOptions
from workbench.profile import launch
from workbench.record.store import Run

OptionsFor = Callable[[Run], CheckOptions]


def record(options: launch.LaunchOptions, options_for: OptionsFor) -> Run:
    run = launch.prepare(options)
    env = live_capture_env(run, [], options_for(run)) if options.pid is None else {}
    launch.start(run, replace(options, detached=True, env={**options.env, **env}))
    return run
