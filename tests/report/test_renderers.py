import json
import os
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.support.sample_run import sample_run
from workbench import units
from workbench.report.blocks import Listing, Table
from workbench.report.formats import FORMATS, render
from workbench.report.json_report import report_schema
from workbench.report.markdown import markdown

HOSTILE = "</pre><script>document.title='owned'</script><img src=x> [bold]a[i] | `` \x1b[2J é"
PUBLISHED_SCHEMA = Path(__file__).parents[2] / "docs" / "report.schema.json"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def rendered(tmp_path):
    findings, run = sample_run(tmp_path / "run", HOSTILE)
    return lambda format: render(findings, run, format)


def test_the_published_schema_is_current_and_the_report_follows_it(rendered):
    published = json.loads(PUBLISHED_SCHEMA.read_text())
    assert published == json.loads(json.dumps(report_schema()))
    jsonschema.validate(json.loads(rendered("json")), published)


def test_json_has_the_promised_fields_and_null_for_what_was_not_measured(rendered):
    report = json.loads(rendered("json"))
    assert report["format"] == 1
    assert (report["target"]["exit_code"], report["target"]["wall_s"]) == (0, 2.0)
    timed, wrong, declined = report["hotspots"][0]["checks"]
    assert (timed["correct"], timed["ran_on"], timed["speedup"]) == (True, "gpu", 50.0)
    assert (timed["original_s"], timed["port_s"]) == (0.5, 0.01)
    assert timed["program_speedup"] == {"predicted": 1.02, "measured": None}
    assert (timed["breakdown"]["h2d_bytes"], timed["breakdown"]["d2h_s"]) == (8_000_000, None)
    assert (wrong["correct"], wrong["verdict"], wrong["speedup"]) == (False, "reject", None)
    assert declined["declined"] == {"file": "app.py", "line": 2, "reason": HOSTILE}
    assert [declined[key] for key in ("source", "correct", "port_s", "breakdown")] == [None] * 4
    assert report["devices"][0]["mean_utilisation_percent"] is None


@pytest.mark.parametrize("format", FORMATS)
def test_no_format_passes_on_escape_codes_or_the_environment(rendered, format, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hunter2-hunter2")
    text = rendered(format)
    assert "work" in text
    assert "\x1b" not in text
    assert "hunter2" not in text


def test_text_opens_with_the_verdict_and_keeps_brackets(rendered):
    text = rendered("text")
    assert text.startswith("The cupy port of work is correct, but the program does not gain yet.")
    assert "[bold]a[i]" in text


def test_html_is_self_contained_and_shows_hostile_text_as_text(rendered):
    page = Page(rendered("html"))
    assert page.tags.count("script") == 1
    assert not {"src", "href"} & page.attributes
    assert "<img src=x> [bold]a[i]" in page.text
    for figure in ("Host memory", "Test GPU memory", "Inside the port", "Break-even", "Errors in"):
        assert figure in page.text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_in_a_browser_the_flame_graph_zooms_and_hostile_text_does_not_run(rendered, tmp_path):
    click = "<script>document.querySelector('.flame .library').click()</script></body>"
    (tmp_path / "report.html").write_text(rendered("html").replace("</body>", click))
    command = [
        "chromium", "--headless", "--disable-gpu", "--no-first-run", "--disable-sync",
        "--disable-background-networking", "--disable-component-update", "--disable-quic",
        f"--user-data-dir={tmp_path / 'browser'}", *(["--no-sandbox"] if os.geteuid() == 0 else []),
        "--dump-dom", (tmp_path / "report.html").as_uri(),
    ]  # fmt: skip
    dom = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "<title>gpubench: app.py" in dom
    assert "img" not in Page(dom).tags
    assert "width: 75" not in dom  # the library's three quarters now fill the graph
    assert dom.count("width: 100%;") == 3


def as_html(text):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)


def test_markdown_holds_no_markup_of_the_users(rendered):
    page = Page(as_html(rendered("md")))
    assert not {"script", "img", "a", "em"} & set(page.tags)
    assert "<img src=x> [bold]a[i] |" in page.text


@given(st.text("ab_*`|\\<>[]()!&#~:/ ", min_size=1).filter(str.strip))
def test_markdown_cells_and_listings_read_back_as_written(text):
    table = Page(as_html(markdown([Table(["c"], [[text]])])))
    assert table.text.split() == ["c", *text.split()]
    listing = Page(as_html(markdown([Listing("t", text)])))
    assert listing.text.split() == ["t", *text.split()]


def test_speedscope_weights_add_up_to_the_sampled_time(rendered):
    document = json.loads(rendered("speedscope"))
    (profile,) = document["profiles"]
    assert dict(zip(map(tuple, profile["samples"]), profile["weights"], strict=True)) == {
        (0,): 0.5,
        (0, 1): 1.5,
    }
    assert document["shared"]["frames"][0] == {"name": "work", "file": "app.py", "line": 2}


def test_trace_has_slices_in_microseconds_and_no_counter_for_an_unknown(rendered):
    events = json.loads(rendered("trace"))["traceEvents"]
    slices = [(event["name"], event["ts"], event["dur"]) for event in events if event["ph"] == "X"]
    assert slices == [("work", 0, 1e6), ("work", 1e6, 1e6)]
    counters = {event["name"] for event in events if event["ph"] == "C"}
    assert counters == {"host_rss_bytes", "GPU 0 used_bytes"}


def test_units():
    times = (None, 0, 2.5e-5, 0.0123, 41.26, 600)
    assert [*map(units.seconds, times)] == ["-", "0 s", "25 µs", "12.3 ms", "41.3 s", "10.0 min"]
    assert units.seconds(0.0009998) == "1 ms"
    assert [*map(units.size, (None, 12, 134217728))] == ["-", "12 B", "134 MB"]
    assert [*map(units.ratio, (0.456, 1234.5))] == ["0.456x", "1,234x"]
