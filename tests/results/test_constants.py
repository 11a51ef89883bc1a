import math
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import perfkit as pk

SIZES = [2**k for k in range(10, 23)]
KERNELS = {"A": lambda *a, **k: "A", "B": lambda *a, **k: "B"}
NASTY = ['*/ /* "q" ??/', "a\nb\\ <b>|`é\\"]


def made(*costs, sizes=SIZES, labels="AB", **options):
    return pk.Result(list(labels), sizes, [[cost(n) for n in sizes] for cost in costs], **options)


def linear(launch=50_000, **options):
    """Crosses at twice the launch cost."""
    return made(lambda n: n, lambda n: launch + n / 2, **options)


def plane():
    """Crosses where x * y is 100,000."""
    rows = [made(lambda n, y=y: n * y, lambda n, y=y: 50_000 + n * y / 2) for y in (1, 4, 16)]
    return pk.Map([1, 4, 16], rows)


def picks(result, *sizes, kernels=KERNELS):
    return "".join(map(pk.dispatcher(kernels, result, size_of=lambda n: n), sizes))


def test_dispatch_switches_at_the_crossover(tmp_path):
    linear().save(tmp_path / "run.json")
    for result in (linear(), pk.load(tmp_path / "run.json")):
        assert picks(result, 0, 99_999, 100_000, 10**12) == "AABB"
    assert picks(linear(), 10**9, kernels={"A": KERNELS["A"]}) == "A"
    assert picks(made(lambda n: n, lambda n: n), *SIZES) == "A" * len(SIZES)


def test_dispatch_avoids_sizes_where_a_kernel_did_not_run():
    result = made(lambda n: n if n <= 4096 else None, lambda n: 2 * n)
    assert picks(result, 1, 4096, 4097, 10**9) == "AABB"
    result = made(lambda n: None if n == 4096 else n, lambda n: 2 * n)
    assert picks(result, 2048, 2049, 4096, 8191, 8192) == "ABBBA"


def test_dispatch_follows_many_changes_of_lead():
    sizes = [2**k for k in range(24)]
    result = made(lambda n: 10 ** ((n.bit_length() - 1) // 2 % 2), lambda n: 3, sizes=sizes)
    assert picks(result, *sizes) == "AABB" * 6


def test_dispatch_tests_work():
    result = linear(work=[8 * n for n in SIZES])
    assert picks(result, 799_999, 800_000) == "AB"
    assert picks(linear(work=SIZES[::-1]), SIZES[0], SIZES[-1]) == "BA"
    with pytest.raises(TypeError, match="returns their work"):
        pk.dispatcher(KERNELS, result)


def test_dispatch_passes_arguments_on():
    kernels = {"A": lambda data, k=0: ("A", k), "B": lambda data, k=0: ("B", k)}
    fast = pk.dispatcher(kernels, linear(), size_of=len)
    assert [fast([], 1), fast([], k=2), fast(data=range(10**6))] == [("A", 1), ("A", 2), ("B", 0)]
    plain = {"A": lambda x, y: ("A", y), "B": lambda x, y: ("B", y)}
    fast = pk.dispatcher(plain, linear())
    assert [fast([], 1), fast(y=2, x=range(10**6))] == [("A", 1), ("B", 2)]
    with pytest.raises(TypeError, match="must return one number"):
        pk.dispatcher(plain, linear(), size_of=lambda x: x)([], 1)
    with pytest.raises(ValueError, match="labelled 'C'"):
        pk.dispatcher({"C": len}, linear())


@pytest.mark.parametrize(
    "other",
    [
        lambda x, y, more=0: y,
        lambda y, x: y,
        lambda x, other=0, y=0: y,
        lambda x, *, y: y,
        lambda x, **keywords: keywords["y"],
    ],
)
def test_a_keyword_reaches_a_kernel_with_another_signature(other):
    fast = pk.dispatcher({"A": lambda x, y: y, "B": other}, linear())
    assert [fast(x=x, y=7) for x in ([], range(10**6))] == [7, 7]


def test_dispatch_on_a_map():
    fast = pk.dispatcher(KERNELS, plane(), size_of=lambda x, y: (x, y))
    for y in (1, 2, 4, 9, 16):
        assert fast(85_000 / y, y) + fast(115_000 / y, y) == "AB"
    assert fast(0, 0) + fast(1e9, 1e9) == "AB"
    rows = [made(lambda n: n, lambda n: 2 * n), made(lambda n: n < 5000 or None, lambda n: 2)]
    fast = pk.dispatcher(KERNELS, pk.Map([1, 8], rows), size_of=lambda x, y: (x, y))
    assert fast(4096, 8) + fast(4097, 8) + fast(8192, 2) + fast(8192, 1) == "ABBA"


@pytest.mark.parametrize("labels", ["AB", NASTY])
def test_exported_python(labels):
    result = linear(labels=labels, work=[8 * n for n in SIZES], title=labels[1], xlabel="rows")
    source, names = result.export("python"), {}
    exec(source, names)
    assert [names["choose"](work) for work in (799_999, 800_000)] == list(labels)
    assert "8 * n, where n is rows" in source
    assert "524,288 to 1,048,576" in source
    exec(plane().export("python"), names)
    assert names["choose"](20_000, 4) + names["choose"](30_000, 4) == "AB"


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_exported_c(tmp_path):
    source = linear(labels=NASTY, title=NASTY[1], xlabel=NASTY[0]).export("c")
    source += plane().export("c", name="on_map") + made(abs, abs).export("c", name="tie")
    source += """#include <stdio.h>
    int main(void) { printf("%s%s%d", choose_label(99999), choose_label(1e5), on_map(3e4, 4)); }
    """
    (tmp_path / "a.c").write_text(source, encoding="utf-8")
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "a.c"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"]).decode() == "".join(NASTY) + "1"


def test_regret_and_its_weights():
    result = made(lambda n: n, lambda n: 4, sizes=[1, 2, 8, 16])
    cost = pk.regret(result, 2)
    assert (cost.mean, cost.worst, cost.worst_size) == pytest.approx((1.5 / 4, 1, 2))
    assert pk.regret(result, 3).mean == pk.regret(result, 4).worst == pytest.approx(0)
    for weights in ([0, 1, 0, 3], {2: 1, 16: 3}, lambda n: {2: 1, 16: 3}.get(n, 0)):
        assert pk.regret(result, 2, weights=weights).mean == pytest.approx(0.25)
    assert pk.regret(result, math.inf, weights={12: 1}).worst == pytest.approx(2)
    for bad in ([1], [0] * 4, {99: 1}, [1, 1, 1, -1]):
        with pytest.raises(ValueError, match="weights"):
            pk.regret(result, 2, weights=bad)


def test_regret_of_a_function_on_a_sweep():
    result = made(lambda n: n, lambda n: 4, lambda n: 3, sizes=[1, 2, 8, 16], labels="ABC")
    by_hand = pk.regret(result, lambda n: "A" if n < 7 else "C")
    assert (by_hand.mean, by_hand.worst, by_hand.worst_size) == pytest.approx((0, 1, 6))
    assert pk.regret(result, lambda n: "B").worst == pytest.approx(3)
    with pytest.raises(ValueError, match="returned 'D' for 1, and the labels are"):
        pk.regret(result, lambda n: "D")


def test_regret_of_a_function_on_a_map():
    assert pk.regret(plane(), lambda x, y: "AB"[x * y >= 100_000]).worst == 0
    cost = pk.regret(plane(), lambda x, y: "B")
    assert (cost.worst, cost.worst_size) == (pytest.approx(50_512 / 1024 - 1), (1024, 1))
    assert pk.regret(plane(), lambda x, y: "B", weights=lambda x, y: x > 10**5).mean == 0
    with pytest.raises(TypeError, match="no single threshold"):
        pk.regret(plane(), 5)


def test_a_map_exports_a_short_tree_that_states_its_regret():
    ys = np.geomspace(0.001, 1, 10)
    rows = [made(lambda n: 20 * n**0.8, lambda n, y=y: 9000 + 40 * n * y) for y in ys]
    found, names = pk.Map(ys, rows), {}
    exec(source := found.export("python"), names)
    cost = pk.regret(found, names["choose"])
    assert sum(line[:1] not in "#" for line in source.splitlines()) <= 30
    assert cost.mean < 0.03
    assert repr(cost) in source
    assert found.export(max_branches=2).count("return") == 2 < source.count("return")


def test_the_dispatcher_the_export_and_best_threshold_agree():
    for launch in (12_345, 77_777, 301_000):
        names, value = {}, pk.best_threshold(result := linear(launch)).value
        exec(result.export(), names)
        assert (names["CHOOSE_THRESHOLD"], picks(result, value - 1, value)) == (value, "AB")


def test_refined_sizes_do_not_count_for_more():
    crowded = linear(sizes=[*SIZES, *range(90_000, 110_000, 500)])
    assert pk.regret(crowded, 0).mean == pytest.approx(pk.regret(linear(), 0).mean, rel=0.01)


def test_a_skipped_kernel_is_never_free():
    result = made(lambda n: n if n < 5000 else None, lambda n: 2 * n)
    assert pk.regret(result, math.inf, below="A", above="B").worst == math.inf
    assert pk.best_threshold(result, below="A").plateau == (4097, 8192)


def test_best_threshold_for_one_and_several():
    best = pk.best_threshold(linear(), current=2048)
    assert best.value == 100_000
    assert 90_000 < best.plateau[0] < best.plateau[1] < 110_000
    slow = made(lambda n: 99 * n, lambda n: 99 * (200_000 + n / 2), sizes=np.array(SIZES) * 3)
    # The two regrets, t / (50,000 + t / 2) and (200,000 + t / 2) / t, meet near 225,000.
    assert pk.best_threshold([linear(), slow]).value in (220_000, 230_000)
    densities = np.geomspace(0.001, 1, 20)
    assert (
        pk.best_threshold(made(lambda d: 10 + 900 * d, lambda d: 100, sizes=densities)).value == 0.1
    )


def test_never_and_always():
    result = made(lambda n: n, lambda n: 2 * n)
    assert pk.best_threshold(result, below="A").value == math.inf
    assert pk.best_threshold(result, below="B").value == 0
    assert "never" in repr(pk.best_threshold(replace(result, labels=["serial", "parallel"])))
    with pytest.raises(ValueError, match="pass below= and above="):
        pk.best_threshold(result)


def test_the_report_keeps_labels_as_text():
    best = pk.best_threshold(
        {"x|<i>": linear(labels=NASTY), "other": linear(labels=NASTY)}, current=65_536
    )
    prose, code, _ = best.to_markdown().split("```")
    assert "old (65,536)" in prose
    assert "| x\\|&lt;i&gt; | 100,000 (65,536 to 131,072, no spread) |" in prose
    assert "<b>" not in prose + best._repr_html_()
    compile(code.removeprefix("python"), "recipe", "exec")


def test_the_sides_follow_the_work_where_it_falls_with_the_size():
    result = linear(work=[2**32 // n for n in SIZES])
    best = pk.best_threshold(result)
    assert (best.below, best.above) == ("B", "A")
    assert best.plateau[0] < 2**32 / 100_000 < best.plateau[1]
    assert pk.regret(result, best.value).worst < 0.01


def test_bare_values_never_claim_an_interval():
    (crossover,) = linear().crossovers()
    assert not crossover.has_spread
    for text in (str(crossover), linear().verdict, plane().verdict, linear().export()):
        assert "bracketed by" in text
        assert "95%" not in text
    assert "no spread" in plane().verdict
