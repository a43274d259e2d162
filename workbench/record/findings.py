"""All that a run has shown so far: the one snapshot that panels and reports draw."""

from dataclasses import dataclass

from ports.advise.advice import Recommendation
from ports.facts import RegionFacts
from workbench.record.balance import Balance
from workbench.record.check import Check
from workbench.record.hotspot import Hotspot
from workbench.record.profile import Profile
from workbench.record.target import RunInfo


@dataclass(frozen=True)
class Finding:
    hotspot: Hotspot
    recommendations: tuple[Recommendation, ...] = ()  # best first
    facts: RegionFacts | None = None
    checks: tuple[Check, ...] = ()  # best first


@dataclass(frozen=True)
class Findings:
    info: RunInfo
    profile: Profile
    hotspots: tuple[Finding, ...]  # most worth porting first
    live: bool = False  # the recorder is still running
    balance: Balance | None = None  # between the ranks of a cluster run
