"""The sentence that comes first, the units of a gain, and how warnings are laid out."""

import re
from dataclasses import replace

import numpy as np
import pytest

import perfkit as pk
from perfkit._plots.regions import regions
from perfkit._results import Samples
from perfkit._results.choosing.decision import Gain
from perfkit._results.warning import ResultWarning
from perfkit._results.wording.answer import Answer, merged, spelled
from tests.results.test_recommendation import SIZES, noisy
from tests.simulation import LINEAR, SimulatedMachine
from tests.widgets.test_explorer import a_map

CROSSING = [SIZES + 50, 437 + SIZES / 2]
LONGER = "measure for longer, or on a quieter machine."


@pytest.mark.parametrize(
    ("costs", "noise", "answer"),
    [
        (
            [SIZES, 4.2 * SIZES],
            1e-4,
            "Use 'A' at every size: it is up to 4.2 times as fast as 'B'.",
        ),
        (
            [1.25 * SIZES, SIZES, 9 * SIZES],
            1e-4,
            "Use 'B' at every size: it takes up to 20% less time than the next best.",
        ),
        ([SIZES, SIZES], 0.001, "Use 'A' or 'B': they differ by less than 10%."),
        ([SIZES, SIZES], 0.3, f"Cannot tell whether 'A' or 'B' is faster; {LONGER}"),
        (
            [SIZES, SIZES, 30 * SIZES],
            0.3,
            f"Use 'A' or 'B', which beat the rest; to tell them apart, {LONGER}",
        ),
    ],
)
def test_without_a_crossover(costs, noise, answer):
    assert noisy(costs, noise=noise).answer == answer


def test_one_process_is_provisional_and_the_answer_comes_first_everywhere(tmp_path):
    result = SimulatedMachine(noise=0.02).sweep(LINEAR, pk.sizes(1e3, 1e7), budget=0.5)
    (crossover,), value = result.crossovers(), pk.best_threshold(result).value
    assert result.answer == (
        f"Provisionally, use 'A' below {value:,} and 'B' from there on (they cross at "
        f"{crossover.low:,} to {crossover.high:,}, 95% interval); confirm it with processes=8."
    )
    assert repr(result).startswith(result.answer)
    assert result.export().splitlines()[2].startswith("# Provisionally, use 'A' below")
    result.save(tmp_path / "page.html")
    for page in (result._repr_mimebundle_()["text/html"], (tmp_path / "page.html").read_text()):
        places = [page.index(part) for part in ("Provisionally", "<img", "<details>", "is faster")]
        assert places == sorted(places)


def test_what_cannot_be_trusted_is_not_recommended():
    result = noisy([*CROSSING, SIZES / 9])
    assert replace(result, interrupted=True).answer.startswith("Cannot tell, since only a part")
    lazy = [ResultWarning("It is lazy.", "lazy", ["C"])]
    assert re.fullmatch(
        r"Use 'A' below .*\. 'C' is left out, .*", replace(result, warnings=lazy).answer
    )
    lazy = [ResultWarning("It is lazy.", "lazy", ["B"])]
    assert replace(noisy(CROSSING), warnings=lazy).answer.startswith("Cannot tell which to use")


def test_threads_without_cores_leave_the_answer_open():
    times = [1e-6 * SIZES * factor for factor in (1, 1.5)]
    loaded = [Samples([t] * 9, load_seconds=[0.7 * t] * 9) for t in times[1]]
    result = pk.Result(["serial", "parallel"], SIZES, [[[t] * 9 for t in times[0]], loaded])
    assert result.answer.startswith("Cannot tell for sure, since other programs")
    assert result.answer.endswith("use 'serial' at every size.")


def test_a_map_is_answered_by_its_longest_border():
    start = "Use 'B' where columns is small and 'A' where it is large: they cross at 2 for rows = 1"
    assert a_map().answer.startswith(start)


def test_cases_share_one_rule_only_where_their_kernels_take_the_same_order():
    near = pk.Cases({"x": noisy(CROSSING), "y": noisy([SIZES + 50, 470 + SIZES / 2], seed=5)})
    value = pk.best_threshold(near).value
    assert near.answer == f"Use 'A' below {value:,} and 'B' from there on, for every case."
    opposed = pk.Cases({"x": noisy(CROSSING), "y": noisy(CROSSING[::-1])})
    assert opposed.answer.startswith("The winner depends on the kind of input. From")


@pytest.mark.parametrize(
    ("gain", "words", "limits"),
    [
        (Gain(3.16, 2.751, 3.887), "is 4.2 times as fast as it", "3.8 to 4.9"),
        (Gain(99, 80, 130), "is 100 times as fast as it", "81 to 130"),
        (Gain(0.136, -0.02, 0.25), "takes 12% less time than it", "-2.0% to 20%"),
        (Gain(-0.05, -0.1, -0.01), "takes 5.0% more time than it", "1.0% to 10%"),
        (Gain(-2, -3, -1), "takes 3.0 times as long as it", "2.0 to 4.0"),
    ],
)
def test_a_gain_is_in_plain_units(gain, words, limits):
    assert gain._in_words("it") == f"{words}, averaged over sizes (95% interval {limits})"


def test_warnings_of_one_kind_merge_and_no_cause_is_lost():
    def failed(label, cause):
        return ResultWarning(f"'{label}' failed: {cause}", "failed", [label], cause=cause)

    noise = [ResultWarning(f"Noisy at {n}. Raise budget=.", "noise") for n in (1, 20, 300)]
    failures = [failed("a", "KeyError: 1"), failed("b", "KeyError: 2"), failed("c", "OSError")]
    assert merged([*failures, *noise, "Plain.", "Text."]) == [
        "'a' failed: KeyError: 1. Likewise for 'b'. 'c' failed: OSError",
        "Noisy at 1. Raise budget=. Likewise in 2 more places.",
        "Plain.",
        "Text.",
    ]
    shown, _, folded = Answer("Use it.", (), [*failures, *noise]).html().partition("<details>")
    assert ("failed" in shown, "Noisy" in shown, "Noisy" in folded) == (True, False, True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Too short. Raise budget=.", "Too short. Raise --budget."),
        ("It was copied. fresh=False turns that off.", "It was copied."),
        ("One process; confirm it with processes=8. More.", "One process. More."),
        ("It ran. 'f(a=1, fresh=True)' failed.", "It ran. 'f(a=1, fresh=True)' failed."),
    ],
)
def test_advice_names_only_the_options_that_there_are(text, expected):
    assert spelled(text, {"budget": "--budget {}"}) == expected


def test_a_table_says_why_a_ratio_is_not_that_of_its_two_times():
    visits = {"visits": range(3), "rounds": range(3)}
    cells = [[Samples(times, **visits)] for times in ([1, 2, 9], [2, 9, 9])]
    assert "can differ from that of the two times" in repr(
        pk.Result(["a", "b"], [1], cells).table()
    )
    assert "can differ" not in repr(pk.Result(["a", "b"], [1], [[1], [2]]).table())


def test_the_strip_names_no_winner_where_another_kernel_is_well_ahead():
    sizes, spread = [10, 20, 40, 80, 160, 320, 640], np.array([0.6, 1, 1.6])
    costs = [1, 1, 1, 20, 20, 900, 900], [90, 90, 90, 10, 10, 900, 900], [90, 90, 90, 99, 99, 1, 1]
    cells = [[t * spread for t in row] for row in costs]
    found = regions(pk.Result(["A", "B", "C"], sizes, cells))
    assert [(each.stop, each.kernels) for each in found[:1]] == [(40, [0])]
    assert [each.kernels for each in found[1:]] == [[0, 1], [2]]
