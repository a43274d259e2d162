"""Polars' lazy queries on the GPU, through cudf-polars."""

from ports.facts import RegionFacts
from ports.libraries.accelerator import launcher
from ports.port import Port
from ports.source.project import Project


def generate(project: Project, facts: RegionFacts) -> Port:
    file = facts.region.file
    return launcher("polars", "Polars' GPU engine", file, "accelerate_polars", ("cudf_polars",))
