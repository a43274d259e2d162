"""The first recommendation, for many spellings of each family of programs."""

import json
from pathlib import Path

import pytest

from ports.advise.advice import Evidence
from ports.advise.recommend import recommend
from tests.support.advising import advice_for, region_named
from tests.support.porting import CASES, project_at

PROGRAMS = dict(
    section.split("\n", 1)
    for section in Path(__file__).with_name("programs.txt").read_text().split("\n=== ")[1:]
)
WORK = json.loads((CASES / "work" / "index.json").read_text())


@pytest.mark.parametrize("title", PROGRAMS)
def test_the_source_alone_gives_the_family(title):
    first = advice_for(PROGRAMS[title])[0]
    assert ("stay" if first.action == "stay" else first.library) == title.partition(":")[0]


@pytest.mark.parametrize("case", WORK, ids=[case["name"] for case in WORK])
def test_each_work_program_gets_its_first_choice(case):
    project = project_at(CASES / "work")
    region = region_named(project, case["hot_file"], case["hot_function"])
    first = recommend(project, Evidence(region, 0.9, 3.0, python_s=2.7))[0]
    assert first.library == case["first_choice"]
    assert first.action == ("stay" if case["family"] == "not-gpu" else "port")


@pytest.mark.parametrize(
    ("work", "is_promised"),
    [
        ("for i in range(len(df)): df.loc[i, 'b'] = df.at[i, 'a']", True),
        ("return df.groupby('k')['a'].apply(lambda s: s.max())", True),
        ("return df.groupby('k')['a'].transform('sum')", False),
    ],
)
def test_a_kernel_is_promised_only_for_pandas_work_that_has_one(work, is_promised):
    source = f"import pandas as pd\ndef hot(df):\n    {work}"
    found = advice_for(source, library_s={"pandas": 27.0})
    assert any(each.library == "cpu" and each.action == "port" for each in found) == is_promised


@pytest.mark.parametrize(
    ("work", "library_s", "is_offered"),
    [
        ("total += (data.mean() * i).sum()", {"pandas": 2.5}, True),
        ("seen[i % 7] = seen.get(i % 7, 0) + 1; items.append({'at': i})", {}, True),
        ("total += statistics.mean(data) * i", {"statistics": 2.5}, True),
        ("total += sympy.sqrt(i) * 2", {"sympy": 2.5}, False),
        ("seen[data[i].strip()] = seen.get(data[i].split()[0], 0) + 1", {}, False),
    ],
)
def test_a_loop_of_python_or_small_calls_is_offered_to_the_compiler(
    tmp_path, work, library_s, is_offered
):
    head = "import statistics, sympy\ndef hot(data, items):\n    seen, total = {}, 0\n"
    (tmp_path / "main.py").write_text(f"{head}    for i in range(len(data)):\n        {work}\n")
    project = project_at(tmp_path)
    region, python_s = region_named(project, "main.py", "hot"), 2.7 - sum(library_s.values())
    advice = recommend(project, Evidence(region, 0.9, 3.0, python_s=python_s, library_s=library_s))
    assert (("cpu", "port") in {(each.library, each.action) for each in advice}) == is_offered
