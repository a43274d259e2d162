"""Nothing secret is in what is made for sharing, and it still works."""

import json
import shlex
import shutil
import string
import subprocess
import sys
import zipfile
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from panels.session import Session
from ports.facts import Call, RegionFacts, Value
from ports.port import LineNote, Refusal
from tests.support.applying import keep
from tests.support.capturing import capture_of, options_for, region_holding, run_for, write_project
from tests.support.sample_run import REGION, timed_check
from workbench.cli.main import execute
from workbench.errors import WorkbenchError
from workbench.record.check import Check, Judgement
from workbench.record.comparison import Comparison, Mismatch
from workbench.record.profile import Frame, ThreadSamples, Window
from workbench.record.samples import SAMPLES_FILE, Chunk, append_chunk, read_chunks
from workbench.record.sharing.fingerprints import remember_environment
from workbench.record.sharing.mask import Mask
from workbench.record.store import FACTS_FILE, Run
from workbench.report.formats import FORMATS

SOURCE = "def work(x):\n    return x['price']\n"


@pytest.fixture
def run_of(tmp_path, monkeypatch):
    """A run whose environment is gone by the time that it is shared. `old`: as 0.1.0 saved it."""
    monkeypatch.chdir(tmp_path)

    def make(arguments="", source=SOURCE, old=False, then=lambda run: None, **environment):
        project = write_project(tmp_path / "p", {"app.py": source})
        with pytest.MonkeyPatch.context() as shell:
            for name, value in environment.items():
                shell.setenv(name, value)
            run = run_for(project, ["app.py", *shlex.split(arguments)])
            if not old:
                remember_environment(run, is_first=True)
            then(run)
        return run

    return make


def saying(run, text):
    """Put `text` wherever a run quotes its program."""
    mismatch = Mismatch("call 1", f"result[{text!r}]", "it differs", text, "x", 1, 2, 0.5, 0.1)
    summary = f"On call 1, {mismatch.where}: it differs (original: {text}; port: x)."
    wrong = Comparison(False, summary, mismatches=(mismatch,))
    failure = f"The port failed on call 1: it raised BadRecord: {text}."
    crashed = Comparison(False, failure, crashed=True, detail=f"Traceback\nBadRecord: {text}")
    fell_back = Comparison(None, "Nothing can be told.", fallbacks=(f"call 1: no {text!r}",))
    for library, found in (("cpu", wrong), ("cuda", crashed), ("cupy", fell_back)):
        judgement = Judgement("reject", found.summary)
        run.save_check(Check("app.py:1", library, REGION, judgement, comparison=found))
    ended = f"The rerun ended with status 1 (no such user {text}) before it reached this code."
    judgement, refusal = Judgement("unverified", f"Declined: {ended}"), Refusal("app.py", 1, ended)
    run.save_check(Check("app.py:1", "warp", REGION, judgement, declined=refusal))
    sampled(run)


def sampled(run, name="MainThread"):
    frames = [Frame("work", "app.py", 2), Frame(name, "<string>", 1, "<generated>")]
    window = Window(0, 1, (ThreadSamples(7, name, {0: 1.0}),))
    append_chunk(run.path(SAMPLES_FILE), Chunk(frames=frames, stacks=[(0, 1)], window=window))


def reports(folder):
    for format in FORMATS:
        assert execute(["report", str(folder), "--format", format, "-o", f"report.{format}"]) == 0
    return "".join(open(f"report.{format}").read() for format in FORMATS)


def unpacked(run):
    """The pack's run, and all that can be read in it."""
    assert execute(["runs", "pack", str(run.folder), "-o", "sent.zip"]) == 0
    with zipfile.ZipFile("sent.zip") as archive:
        archive.extractall()
    sent = Run.open(run.folder.with_name("sent"))
    chunks = repr(list(read_chunks(sent.path(SAMPLES_FILE), 0)))
    return sent, all_in(sent.folder).decode(errors="replace") + chunks + reports(sent.folder)


def all_in(folder):
    paths = sorted(folder.rglob("*"))
    return b"".join(
        path.name.encode() + (path.read_bytes() if path.is_file() else b"") for path in paths
    )


@pytest.mark.parametrize(
    "arguments",
    [
        "--api-key=SEKRET",
        "--token SEKRET",
        "--hf_token SEKRET --n 3",
        "--dbPassword SEKRET",
        "--secret-key-base SEKRET",
        "-p SEKRET",
        "-pSEKRET",
        "-k SEKRET",
        "-u me:SEKRET",
        "API_KEY=SEKRET",
        "db.pw=SEKRET",
        "--set=auth.token=SEKRET",
        "-e AWS_SECRET_ACCESS_KEY=SEKRET",
        "postgres://me:SEKRET@db/x",
        "--db=redis://:SEKRET@db:6379/0",
        "me:SEKRET@db:5432/x",
        "'https://host/a?v=1&access_token=SEKRET&b=2'",
        "'https://host/a?X-Amz-Signature=SEKRET'",
        "'https://host/a?key=SEKRET'",
        "-H 'Authorization: Bearer SEKRET'",
        "--header 'X-Api-Key: SEKRET'",
        "'host=db password=SEKRET user=me'",
        "'Server=db;Pwd=SEKRET;Uid=me'",
        """--config '{"n": 3, "key": "SEKRET"}'""",
        "--command 'fetch --token SEKRET'",
    ],
)
def test_a_secret_argument_is_masked_there_and_where_it_is_echoed(run_of, arguments):
    mask = Mask(run := run_of(arguments))
    assert shlex.join(mask.command(run.info().target.argv)[1:]) == shlex.join(
        shlex.split(arguments.replace("SEKRET", "***"))
    )
    assert mask.text("logging in with SEKRET.") == "logging in with ***."


@pytest.mark.parametrize(
    "arguments",
    [
        "--n 500 -p 8 -t 0.5 -s data/in.csv",
        "--max-tokens 512 --tokenizer bert-base-uncased",
        "--key-file keys/id.pem --no-auth input.csv",
        "--model ResNet50_ImageNet_v2_finetuned results/2024-01-05/run_0001",
        "http://host:8080/a@b me@host:data/x",
        "--author Smith --keyword alpha --path /data",
    ],
)
def test_ordinary_arguments_stay(run_of, arguments):
    argv = (run := run_of(arguments)).info().target.argv
    assert Mask(run).command(argv) == argv


def test_a_key_is_known_by_its_look(run_of):
    keys = ["9f8b7c6d5e4f3a2b1c0d9e8f7a6b5c4d", "https://host/hooks/T01/Xk3Jd92LmQp0Zr7Yt5Wv8Bn1"]
    run = run_of(shlex.join(keys))
    assert Mask(run).command(run.info().target.argv)[1:] == ("***", "https://host/hooks/T01/***")


def test_any_secret_of_the_environment_is_masked_however_it_is_quoted_or_cut(run_of, tmp_path):
    @settings(max_examples=25, derandomize=True, deadline=None)
    @given(st.text(string.ascii_letters + string.digits + string.punctuation + "é", max_size=40))
    def holds(rest):
        shutil.rmtree(tmp_path / "p-run", ignore_errors=True)
        run = run_of(MY_TOKEN=(secret := f"SEKRET{rest}"))
        assert b"SEKRET" not in all_in(run.folder)
        said = f"{secret} {secret!r} {json.dumps(secret)} {secret[:17]}"
        assert "SEKRET" not in Mask(run).text(said)

    holds()


def test_the_programs_own_words_are_no_secrets(run_of):
    run = run_of("--key price", COLUMN="return", STATE="finished", DATA="/data/x")
    mask, said = Mask(run), "return price from /data/x"
    assert mask.text(said) == said
    assert mask.code(SOURCE) == SOURCE
    assert mask.record(run.info()).state == "finished"


@pytest.mark.parametrize("old", [False, True], ids=["today's", "0.1.0's"])
def test_no_report_or_pack_holds_a_secret(run_of, old):
    run = run_of("--token SEKRETargv", old=old, MY_ID="SEKRETid")
    saying(run, "SEKRETargv SEKRETid")
    sampled(run, "python app.py --token SEKRETargv")
    run.save_info(replace(run.info(), environment={"scheduler": "tls://me:SEKRETurl@host"}))
    reported = reports(run.folder)
    assert "SEKRET" not in reported + unpacked(run)[1]
    assert "--token" in reported and "result[" in reported
    assert run.info().target.argv[-1] == "SEKRETargv"


def test_a_report_shows_the_values_that_differ_and_a_pack_does_not(run_of):
    saying(run := run_of(), "Jane Roe 3.14159")
    assert "Jane Roe 3.14159" in reports(run.folder)
    sent, held = unpacked(run)
    assert not [word for word in ("Jane", "Roe", "14159") if word in held]
    assert [check.judgement.verdict for check in sent.checks()] == 3 * ["reject"] + ["unverified"]


def test_a_pack_holds_no_keys_of_the_data_and_no_port_that_names_one(run_of):
    run, number = run_of(), Value("scalar", "builtins.int")
    keys = dict.fromkeys(["'price'", "'Jane Roe'", "5550123", "('Roe', 1)"], number)
    scope = {
        "x": Value("mapping", "builtins.dict", shape=(4,), items=keys),
        "y": Value("array", "numpy.ndarray", "[('Roe', '<f8')]", (1,)),
        "z": Value("object", "types.SimpleNamespace", items={"Roe": number}),
    }
    run.write(run.capture_folder(REGION) / FACTS_FILE, RegionFacts(REGION, (Call(scope),)))
    clean, naming = timed_check("keep", library="cpu"), timed_check("keep")
    notes = (LineNote("app.py", 2, "host", "reads `x['Jane Roe']`"),)
    run.save_check(replace(clean, port=replace(clean.port, notes=notes), source=None))
    run.save_check(replace(naming, port=replace(naming.port, body="KEYS = {5550123}")))
    with run.replacing(naming.source) as file:
        file.write_text("KEYS = {5550123}")
    sampled(run)
    sent, held = unpacked(run)
    assert "Roe" not in held and "5550123" not in held
    items = sent.facts(REGION).calls[0].scope["x"].items
    assert len(items) == 4 and "'price'" in items
    assert [check.port and check.port.body for check in sent.checks()] == [clean.port.body, None]


def test_a_secret_in_the_source_is_masked_and_the_rest_of_the_source_stays(run_of):
    source = (
        "def work(x, token=None):\n"
        "    return get('pg://me:SEKRETurl@db', f'pg://me:{x}@db', password=x, token='SEKRET1')\n"
    )
    sampled(run := run_of(source=source))
    keep(run, "def port(x, token): return 1", ["x", "token"])
    sent, held = unpacked(run)
    assert "SEKRET" not in held + reports(run.folder)
    expected = source.replace("SEKRETurl", "***").replace("SEKRET1", "***")
    assert sent.source_path("app.py").read_text() == expected


def test_a_pack_is_not_named_after_a_secret(run_of, tmp_path):
    run = run_of("--token SEKRET")
    run.folder.rename("with-SEKRET")
    assert execute(["runs", "pack", "with-SEKRET"]) == 0
    (archive,) = tmp_path.glob("*.zip")
    assert b"SEKRET" not in archive.name.encode() + archive.read_bytes()


def test_the_tui_masks_output_and_copies_no_code_that_holds_a_secret(run_of):
    session = Session(run_of(MY_PW="SEKRETpw"), options_for)
    assert session.shareable("login SEKRETpw\n", "output.txt") == "login ***\n"
    assert session.shareable(f"+{SOURCE}", "gpubench.patch") == f"+{SOURCE}"
    for name in ("port.py", "gpubench.patch"):
        with pytest.raises(WorkbenchError, match="holds a secret"):
            session.shareable(" x = 'SEKRETpw'\n", name)


EXPORTED = """
    import os, sys
    import numpy as np
    OPTIONS = {"password": os.environ["MY_PW"], os.environ["MY_ID"]: 1}
    def work(k, url, names):
        %s
        return k * len(OPTIONS["password"] + url + names[0])
    work(3, sys.argv[1], np.array([os.environ["MY_ID"]]))
"""


def export(run_of, statement="pass", old=False):
    def capture(run):
        capture_of(run, region_holding(run, "def work"))

    secrets = {"MY_PW": 'SEKRETpé"w', "MY_ID": "SEKRETid"}
    run = run_of("pg://me:SEKRETurl@db", EXPORTED % statement, old, capture, **secrets)
    port = "def port(k, url, names, options): return k * len(options['password'] + url + names[0])"
    keep(run, port, ["k", "url", "names", "OPTIONS"])
    return execute(["apply", str(run.folder), "--export-test", "tests/test_port.py"])


def test_an_exported_test_passes_with_stand_ins_for_its_secrets(run_of, tmp_path):
    assert export(run_of) == 0
    held = all_in(tmp_path / "tests")
    assert b"SEKRET" not in held and "SEKRET".encode("utf-32-le") not in held
    call = "import test_port; test_port.test_work_cpu_agrees_with_the_original()"
    subprocess.run([sys.executable, "-c", call], cwd=tmp_path / "tests", check=True)


@pytest.mark.parametrize(
    ("how", "said"),
    [
        pytest.param(
            {"statement": "assert names[0][0].isupper()"},
            "does not pass with a stand-in",
            marks=pytest.mark.slow,
        ),
        ({"old": True}, "too old to tell"),
    ],
)
def test_a_test_that_cannot_be_masked_is_not_exported(run_of, tmp_path, capsys, how, said):
    assert export(run_of, **how) == 2
    assert said in capsys.readouterr().err
    assert not (tmp_path / "tests").exists()
