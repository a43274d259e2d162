from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ports.facts import Call, Region, RegionFacts
from ports.port import HELD_BY_STREAM, OTHER_SAMPLE, TASK_STREAMS_RULE, LineNote, Port
from workbench.check.prediction import break_even_bytes
from workbench.check.verdict import judge
from workbench.record.comparison import Comparison
from workbench.record.measurement import (
    Breakdown,
    KernelStats,
    Measurement,
    Startup,
    SweepPoint,
    Timing,
)

GPU_PORT = Port("cupy", "", "work")
USER_PORT = Port("user", "", "work", mode="user", device=None)
CORRECT = Comparison(True, "All agreed.")
FACTS = RegionFacts(Region("app.py", "work", 1, 2), (Call({}),), 100, saw_every_call=True)
IN_WORKERS = replace(FACTS, callers=4)


def timing(seconds, noise=0.01):
    return Timing(seconds, seconds * (1 - noise), seconds * (1 + noise), 10)


def measured(original_s, port_s, startup_s=1.0, **fields):
    fields = {"ran_on": "gpu", "startup": Startup(startup_s, 0.0, 0.0), **fields}
    return Measurement(timing(original_s), timing(port_s), **fields)


def verdict(measurement, rest_s=0.5, port=GPU_PORT, facts=FACTS):
    region_s = 100 * measurement.original.median_s
    return judge(port, CORRECT, measurement, region_s, region_s + rest_s, facts)


def test_start_up_counts_in_the_whole_program():
    result = verdict(measured(0.595, 0.001, startup_s=1.4))
    assert (result.verdict, result.limit, result.break_even_calls) == ("keep", "startup", 3)
    assert result.speedup == pytest.approx(595)
    assert result.program_speedup.predicted == pytest.approx(60 / (0.5 + 0.1 + 1.4))


@pytest.mark.parametrize(
    ("first_call_s", "overlap", "paid_s"),
    [(9.0, None, 1.9), (9.0, 0.0, 1.9), (0.2, 1.0, 1.9), (0.4, 0.5, 1.8), (9.0, 0.5, 0.4)],
)
def test_a_patch_hides_start_up_only_behind_earlier_work(first_call_s, overlap, paid_s):
    startup = Startup(1.5, 0.1, 0.3, context_s=0.5, program_import_s=0.2)
    facts = replace(FACTS, first_call_s=first_call_s)
    result = judge(GPU_PORT, CORRECT, measured(1, 0.01, startup=startup), 100, 110, facts, overlap)
    assert result.program_speedup.predicted == pytest.approx(110 / (10 + 1 + paid_s))


def test_a_full_count_of_calls_beats_one_inferred_from_the_profile():
    def predicted(facts):
        result = judge(GPU_PORT, CORRECT, measured(0.1, 0.01, 0), 20, 20, facts)
        return result.program_speedup.predicted

    assert predicted(replace(FACTS, calls_s=20)) == pytest.approx(20)
    assert predicted(replace(FACTS, saw_every_call=False)) == pytest.approx(10)


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        (replace(FACTS, calls_s=5), 5 / (1 + 1)),
        (replace(IN_WORKERS, calls_s=5), 5 / (1 + 1)),
        (replace(IN_WORKERS, calls_s=10), 5 / (0.5 + 1)),
    ],
)
def test_calls_that_ran_side_by_side_are_told_from_a_slow_replay(facts, expected):
    result = judge(GPU_PORT, CORRECT, measured(0.1, 0.01), 5, 5, facts)
    assert result.program_speedup.predicted == pytest.approx(expected)


@pytest.mark.parametrize("captured_s", [4, 25])
def test_the_profile_decides_if_a_rerun_went_at_another_speed(captured_s):
    facts = replace(FACTS, calls_s=captured_s)
    result = judge(GPU_PORT, CORRECT, measured(captured_s / 100, 0.01), 10, 10, facts)
    assert result.program_speedup.predicted == pytest.approx(5)


def test_calls_heavier_than_the_saved_ones_cost_the_port_more_too():
    facts = replace(FACTS, calls=(Call({}, 0.1, stands_for=100),), calls_s=40)
    result = judge(GPU_PORT, CORRECT, measured(0.1, 0.01, 0), 40, 40, facts)
    assert result.program_speedup.predicted == pytest.approx(20)
    barely_faster = judge(GPU_PORT, CORRECT, measured(0.1, 0.095, 0), 40, 40, facts)
    assert barely_faster.verdict == "revise"


def test_a_slow_replay_is_no_reason_to_keep():
    result = judge(GPU_PORT, CORRECT, measured(0.014, 1e-5, startup_s=1.1), 1, 1, FACTS)
    assert (result.verdict, result.limit) == ("revise", "startup")


def test_a_quick_replay_of_both_sides_is_no_reason_to_keep():
    facts = replace(FACTS, calls=(Call({}, 0.4, stands_for=100),), calls_s=40)
    assert judge(GPU_PORT, CORRECT, measured(0.1, 0.095, 0), 40, 40, facts).verdict == "revise"


def test_a_slow_and_noisy_replay_is_doubted_only_once():
    noisy = replace(
        measured(0.105, 0.035, 0.7), original=timing(0.105, 0.3), port=timing(0.035, 0.3)
    )
    assert judge(GPU_PORT, CORRECT, noisy, 7.3, 7.9, FACTS).verdict == "keep"


def test_the_timed_rest_of_the_program_beats_the_sampled_one():
    facts = replace(FACTS, outside_s=0.25)
    result = judge(GPU_PORT, CORRECT, measured(0.1, 0.01), 10, 11, facts)
    assert result.program_speedup.predicted == pytest.approx(10.25 / (0.25 + 1 + 1))


def test_the_time_before_the_first_call_counts_even_if_no_sample_shows_it():
    facts = replace(FACTS, first_call_s=0.5)
    result = judge(GPU_PORT, CORRECT, measured(0.1, 0.01), 10, 10, facts)
    assert result.program_speedup.predicted == pytest.approx(10.5 / (0.5 + 1 + 1))


def test_each_further_worker_process_waits_for_a_context():
    measurement = measured(0.4, 0.04, startup=Startup(1.0, 0.0, 0.0, context_s=0.5))
    result = judge(GPU_PORT, CORRECT, measurement, 10, 10, IN_WORKERS)
    assert result.program_speedup.predicted == pytest.approx(10 / (1 + 1 + 3 * 0.5))


def test_workers_share_the_gpus_time():
    measurement = measured(0.4, 0.04, 0, breakdown=Breakdown("cupti", host_s=0.01))
    result = judge(GPU_PORT, CORRECT, measurement, 10, 10, IN_WORKERS)
    assert result.program_speedup.predicted == pytest.approx(10 / (100 * 0.03))


def test_a_region_that_was_not_sampled_is_sized_by_its_calls():
    result = judge(GPU_PORT, CORRECT, measured(0.1, 0.01, 0), None, 20, FACTS)
    assert result.program_speedup.predicted == pytest.approx(20 / 11)


def cupti(**parts):
    return Breakdown("cupti", **{"kernel_s": 1e-3, "launches": 1, "host_s": 1e-3, **parts})


BANDWIDTH_BOUND = (KernelStats("k", 1, 0.19, bound="memory bandwidth (90% of peak)"),)
WINS_LATER = (SweepPoint(100, 0.1, 0.2), SweepPoint(10_000, 0.8, 0.4))


@pytest.mark.parametrize(
    ("limit", "measurement"),
    [
        ("startup", measured(0.01, 0.001, startup_s=1.5)),
        ("size", measured(1e-5, 1e-4)),
        ("size", measured(0.1, 0.2, sweep=WINS_LATER)),
        (
            "transfers",
            measured(0.1, 0.2, breakdown=cupti(h2d_s=0.04, h2d_bytes=10**9, host_s=0.15)),
        ),
        ("launches", measured(0.1, 0.2, breakdown=cupti(launches=12_000, host_s=0.19))),
        ("algorithm", measured(0.1, 0.2, breakdown=cupti(kernel_s=0.19))),
        ("algorithm", measured(0.1, 0.2, breakdown=cupti(host_s=0.19))),
        ("memory", measured(0.1, 0.2, breakdown=cupti(kernel_s=0.19), kernels=BANDWIDTH_BOUND)),
        ("fallback", measured(0.1, 0.2, ran_on="mixed", fallbacks=("apply ran on the CPU",))),
        ("fallback", measured(0.1, 0.001, ran_on="cpu")),
    ],
)
def test_a_port_without_a_gain_names_its_limit_and_next_step(limit, measurement):
    result = verdict(measurement)
    assert (result.verdict, result.limit) == ("revise", limit)
    assert result.next_step


def test_a_slower_port_is_no_gain_even_if_the_program_ran_slower_than_the_replay():
    result = judge(GPU_PORT, CORRECT, measured(0.1, 0.11, startup_s=0.1), 30, 31, FACTS)
    assert (result.verdict, result.limit) == ("revise", "algorithm")
    assert result.program_speedup.predicted < 1


def test_a_small_part_of_the_program_cannot_be_kept():
    result = verdict(measured(0.1, 0.001, startup_s=0), rest_s=1000)
    assert (result.verdict, result.limit) == ("revise", "size")


def test_a_gain_within_the_noise_is_not_kept():
    steady = measured(1.0, 0.8, startup_s=0)
    assert verdict(steady).verdict == "keep"
    assert verdict(replace(steady, port=timing(0.8, noise=0.3))).verdict == "revise"


def test_a_users_port_may_stay_on_the_cpu_unless_it_tried_for_the_gpu():
    on_cpu = measured(0.1, 0.001, ran_on="cpu")
    assert verdict(on_cpu, port=USER_PORT).verdict == "keep"
    fell_back = replace(on_cpu, fallbacks=("it imports cupy, but launched no kernel",))
    assert verdict(fell_back, port=USER_PORT).verdict == "revise"


@pytest.mark.parametrize(
    ("comparison", "expected"),
    [
        (Comparison(False, "It differs."), ("reject", None)),
        (Comparison(None, "SIGSEGV", crashed=True), ("reject", None)),
        (
            Comparison(False, "It raised.", crashed=True, detail="OutOfMemoryError"),
            ("reject", "memory"),
        ),
        (Comparison(None, "Chaos."), ("unverified", None)),
        (Comparison(None, "It fell back.", fallbacks=("dtype",)), ("unverified", "fallback")),
    ],
)
def test_speed_counts_for_nothing_until_the_port_is_correct(comparison, expected):
    result = judge(GPU_PORT, comparison, measured(1, 0.001), 100, 100, FACTS)
    assert (result.verdict, result.limit) == expected
    assert result.speedup is result.program_speedup.predicted is None


seconds = st.floats(1e-6, 100)


@given(seconds, seconds, seconds, seconds)
def test_a_prediction_obeys_amdahl_and_keep_means_a_gain(original_s, port_s, startup_s, rest_s):
    result = verdict(measured(original_s, port_s, startup_s), rest_s)
    assert result.program_speedup.predicted <= (100 * original_s + rest_s) / rest_s * (1 + 1e-6)
    assert result.verdict != "keep" or (result.program_speedup.predicted > 1.05 < result.speedup)


def test_break_even_size_lies_between_measured_sizes():
    assert break_even_bytes(WINS_LATER) == 1000
    assert break_even_bytes(WINS_LATER[:1]) is None
    assert break_even_bytes((SweepPoint(10, 2, 1), *WINS_LATER)) == 1000
    assert break_even_bytes(WINS_LATER[1:]) == 10_000


def test_a_port_that_its_stream_holds_back_says_what_streams_could_gain():
    note = LineNote("app.py", 9, "sequential", f"runs in order; {HELD_BY_STREAM}")
    held = Port("cpu", "", "work", device="cpu", notes=(note,))
    reason = verdict(measured(1, 0.1, ran_on="cpu"), 1.0, held).reason
    assert "app.py:9" in reason and "cpu-streams" in reason and "at most 50.5x" in reason
    assert "streams" not in verdict(measured(1, 1e-4, ran_on="cpu"), 1.0, held).reason


def test_a_port_with_streams_is_never_just_called_correct():
    port = replace(GPU_PORT, rules=(TASK_STREAMS_RULE,))
    for reason in (verdict(measured(1, port_s), port=port).reason for port_s in (0.1, 2)):
        assert OTHER_SAMPLE in reason and "correct" not in reason
