"""Programs drawn from a grammar: the port of each agrees with it."""

import copy

import numpy as np
from hypothesis import HealthCheck, given, reject, settings
from hypothesis import strategies as st

from ports.port import Declined
from tests.support.cupy_ports import Ported, program, room_for
from tests.support.device_stand_in import streaming_any_size

NAMES = ["a", "b", "v", "i", "s"]
EXPRESSIONS = [
    "({} + {})", "({} * {})", "({} > {})", "np.where({} > 0.5, {}, 0)", "np.maximum({}, {})",
    "np.sqrt(abs({}))", "{}.sum()", "np.max({})", "{}.mean(axis=0)", "{}.min(axis=-1)", "{}.T",
    "{}[0]", "{}[1:]", "{}[:-1]", "{}[..., 1]", "{}[:, None]", "{}[i]", "{}.copy()", "{}.ravel()",
    "{}.astype(int)", "float({})", "len({})", "np.zeros_like({})", "np.diff({})", "[{}, {}][1]",
    "twice({})", "np.asarray({})",
]  # fmt: skip
STATEMENTS = [
    "{name} = {}", "{name} += {}", "{name}[0] = {}", "{name}[1:] = {}", "{name}[i] = {}",
    "{name}[...] = {}", "{name}[{name} > 0.5] = {}", "for _ in (0, 1): {name} = {}",
    "if s > 0: {name} = {}", "if s < 0: {name} = {}",
]  # fmt: skip
shares_fixtures = settings(max_examples=20, suppress_health_check=list(HealthCheck))


@st.composite
def expressions(draw, depth=2):
    if not depth or draw(st.integers(0, 3)) == 3:
        return draw(st.sampled_from(NAMES))
    form = draw(st.sampled_from(EXPRESSIONS))
    return form.format(*(draw(expressions(depth - 1)) for _ in range(form.count("{}"))))


def arguments(rows):
    rng = np.random.default_rng(0)
    return *rng.random((2, rows, 4)), rng.random(rows), rng.integers(0, 4, rows), 0.25


@st.composite
def programs(draw, rows):
    """The source of `work`, made of statements that NumPy accepts."""
    scope = {"np": np, "twice": lambda x: x * 2, **dict(zip(NAMES, arguments(rows), strict=True))}
    lines = []
    for form in draw(st.lists(st.sampled_from(STATEMENTS), min_size=3, max_size=9)):
        line = form.format(draw(expressions()), name=draw(st.sampled_from(NAMES)))
        try:
            exec(line, trial := {**scope, **copy.deepcopy({name: scope[name] for name in NAMES})})
        except (AttributeError, IndexError, TypeError, ValueError):
            continue
        values = [trial[name] for name in NAMES]
        if all(np.size(x) <= 4 * rows and (np.ndim(x) or np.isscalar(x)) for x in values):
            scope = trial
            lines.append(line)
    body = "\n    ".join([*lines, f"return np.abs(a) * 2, {draw(st.sampled_from(NAMES))}"])
    return f"import numpy as np\ndef twice(x): return x * 2\ndef work(a, b, v, i, s):\n    {body}\n"


def port_of(folder, source, rows):
    work = program(folder, source).work
    try:
        work(*arguments(rows))
    except (IndexError, TypeError, ValueError):  # its variables share memory, unlike the trial's
        reject()
    try:
        return Ported(work, arguments(rows))
    except Declined:
        reject()


@shares_fixtures
@given(programs(4))
def test_a_drawn_program(tmp_path, stand_in, source):
    port_of(tmp_path, source, 4).agrees_on(*arguments(4), on_gpu=False)


@shares_fixtures
@given(programs(60))
def test_a_drawn_program_in_slabs(tmp_path, stand_in, monkeypatch, source):
    streaming_any_size(monkeypatch)
    ported = port_of(tmp_path, source, 60)
    if "streamed=" in ported.port.body:
        with room_for(6_000):
            ported.agrees_on(*arguments(60), on_gpu=False)
