import dataclasses
import pickle

import numpy as np
import pytest

from perfkit._results import Result, Samples


def steady(seconds):
    return [seconds * factor for factor in np.linspace(0.99, 1.01, 21)]


@pytest.fixture
def result():
    samples = [[steady(4e-3), steady(1e-3)], [steady(2e-3), None]]
    return Result(["<script>", "b"], [20, 10], samples, flops=[400, 100], xlabel="n & m")


def test_sizes_are_sorted_with_all_that_belongs_to_them(result):
    assert result.n_range.tolist() == result.work.tolist() == [10, 20]
    assert result.flops.tolist() == [100, 400]
    np.testing.assert_allclose(result.timings_s, [[1e-3, 4e-3], [np.nan, 2e-3]])
    assert result.low_s[0, 0] < 1e-3 < result.high_s[0, 0]
    assert result.bytes is None


def test_a_result_is_frozen_and_so_are_its_copies(result):
    for each in (result, pickle.loads(pickle.dumps(result))):
        with pytest.raises(dataclasses.FrozenInstanceError):
            each.title = "other"
        for array in (each.timings_s, each.n_range, each.low_s):
            with pytest.raises(ValueError, match="read-only"):
                array[0] = 1
    assert dataclasses.replace(result, title="other").verdict == result.verdict


def test_the_table_ranks_and_compares(result):
    rows = result.table().rows
    assert [(row.size, row.label, row.outcome) for row in rows] == [
        (10, "<script>", "baseline"),
        (10, "b", "skipped"),
        (20, "b", "baseline"),
        (20, "<script>", "slower"),
    ]
    row = result.table(relative_to="<script>").rows[2]
    assert (row.ratio, row.added_s) == pytest.approx((0.5, -2e-3))
    assert row.ratio_low < 0.5 < row.ratio_high
    assert row.added_low_s < -2e-3 < row.added_high_s
    assert row.outcome == "faster"
    assert result.table(relative_to=0).rows[2] == row


def test_labels_stay_text(result):
    html = result.table()._repr_html_()
    assert "<script>" not in html
    assert "&lt;script&gt;" in html
    assert "n &amp; m" in html
    assert "\x1b" not in str(Result(["\x1b[2J"], [1], [[1.0]]).table())
    assert "4 ms (" in repr(result)


def test_to_pandas(result):
    pytest.importorskip("pandas")
    frame = result.to_pandas().set_index(["label", "size"])
    assert frame.loc[("b", 20), "time_s"] == pytest.approx(2e-3)
    assert frame.loc[("b", 20), "flops"] == 400


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Result(["a", "a"], [1], [[1], [1]]), "'a' is used 2 times"),
        (lambda: Result(["a"], [1, 1], [[1, 1]]), "must not repeat"),
        (lambda: Result(["a"], [1, 2], [[1]]), "1 rows .* of 2 cells"),
        (lambda: Result(["a"], [np.nan], [[1]]), "n_range must be finite"),
        (lambda: Result(["a"], ["x"], [[1]]), "n_range must be a list"),
        (lambda: Result(["a"], [1], [[-1.0]]), "positive and finite, got -1"),
        (lambda: Result(["a"], [1], [[1]], work=[1, 2]), "work has 2 entries"),
        (lambda: Result(["a"], [1], [[1]], noise_band=3), "0.03 is 3%"),
        (lambda: Result(["a"], [1], [[1]]).table("b"), r"labels are \['a'\]"),
        (lambda: Result(["a"], [1], [[1]]).crossovers("a"), "two different labels"),
        (lambda: Samples([1, np.nan]), "got nan"),
        (lambda: Samples([1, 2], visits=[0]), "visits has 1 entries"),
        (lambda: Samples([1, 2], rounds=[0, 0]), "rounds must not repeat"),
        (lambda: Samples([1, 2], error=0.1), "belongs to one value"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_large_difference_that_noise_hides_is_not_called_a_tie():
    result = Result(["a", "b"], [1], [[[1.0, 9.0, 0.1]], [[3.0, 30.0, 0.4]]])
    assert result.table("a").rows[1].outcome == "unclear"


def test_equal_medians_with_a_wide_interval_are_not_called_a_tie():
    wide, narrow = ([[[1 / x, 1.0, x]]] * 2 for x in (3, 1.001))
    assert Result(["a", "b"], [1], wide).table("a").rows[1].outcome == "unclear"
    assert Result(["a", "b"], [1], narrow).table("a").rows[1].outcome == "tie"


def test_a_verdict_claims_only_what_was_timed():
    rows = [[steady(1), steady(1), steady(1), None], [steady(9), steady(2), None, None]]
    assert Result(["a", "b"], [1, 2, 3, 4], rows).verdict == (
        "No crossover was seen: 'a' is fastest wherever it was compared, by up to 9.00x. "
        "'b' was not timed at size 3. Nothing was timed at size 4."
    )
    assert Result(["a", "b", "c"], [1], [[steady(1)], [steady(2)], [None]]).verdict.endswith(
        "'c' was not timed."
    )
