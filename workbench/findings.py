"""Read a run, live or saved, into the snapshot that panels and reports draw."""

import math
from dataclasses import replace
from functools import cache, partial

from ports.advise.advice import Evidence, Recommendation
from ports.advise.recommend import recommend
from ports.advise.rules.kernels import with_opencl
from ports.source.project import Project
from ports.source.regions import region_at
from workbench.errors import WorkbenchError
from workbench.gauges import cards
from workbench.gauges.nvml import has_gpu
from workbench.profile.balance import rank_balance
from workbench.profile.control import is_live
from workbench.profile.hotspots.places import parsed_source, place_at
from workbench.profile.notes import unreadable_source_note
from workbench.profile.packages import hot_function
from workbench.profile.ranking import Ranker
from workbench.profile.reader import ProfileReader
from workbench.record.check import Check
from workbench.record.findings import Finding, Findings
from workbench.record.hotspot import Hotspot
from workbench.record.profile import Profile
from workbench.record.store import Run
from workbench.units import percent

MAX_HOTSPOTS = 20
MAX_SOURCE_NOTES = 3
PREDICTION_STEP = 1.1  # closer predictions differ by noise, and the faster call decides
VERDICT_ORDER = ("keep", "revise", "unverified", "reject")


class FindingsReader:
    """Call `read` again to follow a live run: only new samples are loaded."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.profile_reader = ProfileReader(run)
        self.project: Project = run.project()
        self.ranker = Ranker(self.project)
        self.region_at = cache(partial(region_at, self.project))  # a run's sources never change
        self._source_note = cache(partial(unreadable_source_note, run, self.project))
        self._needs_opencl = cards.has_opencl_gpu() and not has_gpu()

    def read(self, during: tuple[float, float] | None = None) -> Findings:
        live = is_live(self._run)  # first, so that a run that ends now is read once more
        info, profile, checks = self._run.info(), self.profile_reader.read(), self._run.checks()
        wall_s = during[1] - during[0] if during else info.target.wall_s or profile.elapsed_s
        hotspots = self._with_named(self.ranker.rank(profile, during))
        found = [self.finding(hotspot, wall_s, checks) for hotspot in hotspots]
        balance = rank_balance(self.ranker.spent(profile)) if profile.ranks > 1 else None
        info = replace(info, notes=info.notes + self._source_notes(profile))
        if hot := hot_function(profile, hotspots, info.python_packages):
            note = (
                f"{percent(hot.share)} of the work is in {hot.name} ({hot.place}), which is pure "
                f"Python in an installed package. `--hotspot {hot.name}` ports it from your "
                "project, and leaves the package as it is."
            )
            info = replace(info, notes=(*info.notes, note))
        return Findings(info, profile, tuple(found), live, balance)

    def finding(self, hotspot: Hotspot, wall_s: float, checks: list[Check]) -> Finding:
        region = self.region_at(hotspot.file, hotspot.line)
        facts = self._run.facts(region)
        evidence = Evidence(
            region=region,
            share=hotspot.share or 0.0,
            wall_s=wall_s,
            python_s=hotspot.split.python_s,
            library_s=hotspot.split.library_s,
            import_s=hotspot.split.import_s,
            waiting_s=hotspot.split.waiting_s,
            line_s=hotspot.line_s,
            library_call_s=hotspot.library_call_s,
            in_workers=hotspot.in_workers,
            facts=facts,
            total_share=(hotspot.total_s or 0.0) / (hotspot.time_s or 1.0) * (hotspot.share or 0.0),
            caller_files=tuple(dict.fromkeys(caller.file for caller in hotspot.callers)),
        )
        own = best_first([check for check in checks if check.hotspot == hotspot.location])
        advice = recommend(self.project, evidence)
        if self._needs_opencl:
            advice = with_opencl(advice, cards.other_vendors())
        return Finding(hotspot, still_standing(advice, own), facts, tuple(own))

    def _source_notes(self, profile: Profile) -> tuple[str, ...]:
        own_files = dict.fromkeys(frame.file for frame in profile.frames if frame.library is None)
        return tuple(filter(None, map(self._source_note, own_files)))[:MAX_SOURCE_NOTES]

    def _with_named(self, ranked: list[Hotspot]) -> list[Hotspot]:
        """Hotspots that the user named come first, whether or not they were sampled."""
        sampled = {hotspot.location: hotspot for hotspot in ranked}
        named = [sampled.get(item.location, item) for item in self._run.named_hotspots()]
        for hotspot in named:
            source = parsed_source(self.project, hotspot.file)
            if source is None or place_at(source, hotspot.line) is None:
                raise WorkbenchError(
                    f"The run's copy of {hotspot.file} is missing or damaged. "
                    "Copy the run again, or record it anew."
                )
        return named + [hotspot for hotspot in ranked[:MAX_HOTSPOTS] if hotspot not in named]


def still_standing(advice: list[Recommendation], checks: list[Check]) -> tuple[Recommendation, ...]:
    """Advice is a guess from the profile, so what a check has disproved is withdrawn.

    A port can pass the Amdahl bound, by taking in the caller or by being timed more finely.
    """
    gains = [check.judgement.program_speedup for check in checks]
    best = max((max(gain.predicted or 0, gain.measured or 0) for gain in gains), default=0)
    kept = (check.measurement for check in checks if check.judgement.verdict == "keep")
    gpu_won = any(measurement and measurement.ran_on in ("gpu", "mixed") for measurement in kept)
    return tuple(
        replace(item, amdahl_bound=None) if best > (item.amdahl_bound or 0) else item
        for item in advice
        if not (gpu_won and item.action == "stay")
    )


def best_first(checks: list[Check]) -> list[Check]:
    def rank(check: Check) -> tuple[bool, int, float, float]:
        judgement = check.judgement
        return (
            check.declined is not None,
            VERDICT_ORDER.index(judgement.verdict),
            -round(math.log(judgement.program_speedup.predicted or 1.0, PREDICTION_STEP)),
            -(judgement.speedup or 0.0),
        )

    return sorted(checks, key=rank)
