import hashlib
import io
import math
import re
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from types import SimpleNamespace

import numpy as np
import pytest
from numpy import inf, nan
from scipy import sparse

from perfkit._measure import MismatchError
from perfkit._measure.checks.equality import difference
from tests.simulation import SimulatedMachine

EYE = sparse.csr_array(np.eye(3))


@dataclass
class Pair:
    first: object
    second: object = None


class Plain:
    def __init__(self, value):
        self.value = value


class HasSlots:
    __slots__ = ("value",)


class Slots(HasSlots):
    __slots__ = ()

    def __init__(self, value):
        self.value = value


def run(kernels, setup=None, n_range=(3,), **options):
    machine = SimulatedMachine()
    timed = {name: machine.taking(1e5, k) for name, k in zip("ab", kernels, strict=True)}
    return machine.run(timed, n_range, setup=setup, budget=0.02, **options)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([1, 2.0], np.array([1.0, 2.0])),
        ([[1, 2], [3, 4]], np.array([[1, 2], [3, 4]])),
        ((1, "x", None, [nan]), [1.0, "x", None, np.array([nan])]),
        ({"a": [1.0, nan]}, {"a": [1.0, nan]}),
        ([inf, -inf, nan, 1.0], [inf, -inf, nan, 1 + 9e-9]),
        (1e-300, 1e-300 * (1 + 1e-9)),
        (Fraction(1, 3), 1 / 3),
        (Decimal("NaN"), Decimal("NaN")),
        (Decimal("0.50"), Fraction(1, 2)),
        (io.BytesIO(b"a"), io.BytesIO(b"a")),
        (Pair(object()), Pair(object())),
        (np.float32([1.0001]), [1.0]),
        (np.float32([1e-4, 100, 100]), np.float32([-1e-4, 100, 100])),
        (np.float16([1.01]), [1.0]),
        (np.uint8([1]), np.int64([1])),
        (3**200, 3**200 + 0),
        (Decimal("0.1"), 0.1),
        (1j, np.complex64(1j)),
        (["x", "y"], np.array(["x", "y"])),
        ([], np.array([])),
        ({1, 2}, frozenset([2, 1])),
        (range(3), [0, 1, 2]),
        (EYE, EYE.tocoo() * (1 + 1e-9)),
        (EYE, np.eye(3)),
        (sparse.coo_array(([1, 1, 0], ([0, 0, 1], [0, 0, 1]))), sparse.csc_array([[2, 0], [0, 0]])),
        (sparse.eye_array(10**6, format="csr"), sparse.eye_array(10**6)),
        (np.ma.array([1, 2], mask=[0, 1]), np.ma.array([1, 9], mask=[0, 1])),
        (np.array(["NaT", "2020"], "M8[D]"), np.array(["NaT", "2020"], "M8[s]")),
        (Pair(np.ones(2)), Pair([1, 1])),
        (Plain(np.ones(2)), Plain(np.ones(2))),
        (SimpleNamespace(x=np.ones(2)), SimpleNamespace(x=np.ones(2))),
    ],
)
def test_equal(a, b):
    assert difference(a, b) is None
    assert difference(b, a) is None


@pytest.mark.parametrize(
    ("a", "b", "place", "detail"),
    [
        (np.ones(3), 1.0, "", "shapes (3,) and ()"),
        (np.ones((3, 1)), np.ones(3), "", "shapes (3, 1) and (3,)"),
        (np.ones((3, 1)), [1, 1, 1], "", "shapes"),
        ([[1], [2]], [[1]], "", "lengths 2 and 1"),
        (np.eye(2), np.ones((2, 2)), "[0, 1]", "0.0 and 1.0, which differ by 1"),
        (1.0, 1.0001, "", "differ by 0.0001"),
        (np.float32([1e9, 1]), np.float32([1e9, 2]), "[1]", "1.0 and 2.0"),
        (np.uint8([0]), np.uint8([255]), "[0]", "0 and 255"),
        (1_000_000, 1_000_009, "", "1000000 and 1000009"),
        (np.int64([2**62]), np.uint64([2**62 + 1]), "[0]", " and "),
        ([-1, 2**63], [-1, 2**63 + 1], "[1]", " and "),
        ([10**12, 0.5], [10**12 + 1, 0.5], "[0]", " and "),
        (
            np.ma.array([10**12, 0], mask=[0, 1]),
            np.ma.array([10**12 + 1, 0], mask=[0, 1]),
            "[0]",
            "",
        ),
        (Decimal("10000.00"), Decimal("10000.09"), "", "10000.09"),
        (Fraction(10**20, 3), Fraction(10**20 + 1, 3), "", " and "),
        (np.full(3, 1e-9), np.full(3, -5e-9), "[0]", "differ by 6e-09"),
        (0.0, 1e-300, "", "differ by 1e-300"),
        (1.0, 1 + 1e-7, "", "differ by 1e-07"),
        (io.BytesIO(b"a"), io.BytesIO(b"b"), "[0][0]", "b'a' and b'b'"),
        (Slots(1), Slots(2), ".value", "1 and 2"),
        ([nan], [1.0], "[0]", "nan and 1.0"),
        ([inf], [1e308], "[0]", "inf and"),
        ([inf], [-inf], "[0]", "inf and -inf"),
        (None, 0, "", "None and 0"),
        ("1", 1, "", "'1' and 1"),
        ("ab", ["a", "b"], "", "'ab' and"),
        (3**200, 3**201, "", " and "),
        ((1, {"k": ["x", "y"]}), (1, {"k": ["x", "z"]}), "[1]['k'][1]", "'y' and 'z'"),
        ({"a": 1}, {"a": 1, "b": 2}, "['b']", "only one has this key"),
        (EYE, sparse.csr_array(np.diag([1, 1, 0])), "[2, 2]", "1.0 and 0"),
        (Pair(1, 2), Pair(1, 3), ".second", "2 and 3"),
        (Plain(1), Plain(2), ".value", "1 and 2"),
        (np.arange(10**5), np.r_[0:99_999, 0], "[99999]", "99999 and 0"),
    ],
)
def test_different(a, b, place, detail):
    found = difference(a, b)
    assert found.place == place
    assert detail in found.detail
    assert difference(b, a)


@pytest.mark.parametrize(
    "make",
    [
        hashlib.md5,
        lambda text: re.match(b".", text),
        lambda text: object(),
        lambda text: lambda: text,
        lambda text: {"count": 1, "digest": Plain(hashlib.md5(text))},
    ],
)
def test_what_cannot_be_compared_is_unchecked(make):
    assert difference(make(b"a"), make(b"b")).is_sure is False
    (warning,) = run([lambda n: make(b"a"), lambda n: make(b"b")]).warnings
    assert (warning.kind, warning.kernels) == ("unchecked", ("b",))


def test_one_object_that_both_update_is_unchecked():
    digest = hashlib.md5()
    kernels = [lambda n, text=text: digest.update(text) or digest for text in (b"a", b"b")]
    assert [each.kind for each in run(kernels).warnings] == ["unchecked"]


def test_depth_and_circles_hide_nothing():
    def chain(end):
        first = last = Plain(None)
        for _ in range(3000):
            first = Plain(first)
        last.value = end, first
        return first

    assert difference(chain(1), chain(1)) is None
    assert difference(chain(1), chain(2)).detail == "1 and 2"


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (np.ones(2), [1.0, 1.0]),
        (np.ones(2), np.ones(2, np.float32)),
        (1 / 3, np.float32(1 / 3)),
        (10**12, 10**12 + 1.0),
        (EYE, EYE.tocoo()),
        (5, 5.0),
    ],
)
def test_a_candidate_is_held_to_the_types_and_precision_of_the_defaults(a, b):
    assert (difference(a, b), difference(a, b, is_strict=True).is_sure) == (None, True)


@pytest.mark.parametrize(
    ("setup", "honest", "wrong"),
    [
        (np.ones, lambda x: np.exp(-50 * x), lambda x: 2 * np.exp(-50 * x)),
        (lambda n: np.ones(n, "f4"), lambda x: x / x.sum() / 1000, np.zeros_like),
        (lambda n: np.arange(n, dtype=float), np.floor, lambda x: np.floor(x) - (x == 7)),
        (np.ones, lambda x: (x == 1).sum() * 1.0, lambda x: len(x) - 1.0),
        (lambda n: 1e7 + np.arange(n) % 3 / 7, np.var, lambda x: (x * x).mean() - x.mean() ** 2),
        (lambda n: np.sin(np.arange(500 * n), dtype="f4"), np.sum, lambda x: x[:-2].sum()),
        (lambda n: np.sin(np.arange(n)), lambda x: math.fsum(x), lambda x: math.fsum(x[:-1])),
    ],
)
def test_the_scale_of_the_inputs_excuses_only_what_rounding_could_do(setup, honest, wrong):
    with pytest.raises(MismatchError):
        run([honest, wrong], setup, [2000])


def test_float32_products_in_another_order_are_equal():
    a, b = np.random.default_rng(0).normal(size=(2, 64, 4096)).astype(np.float32)
    in_sequence = np.cumsum(a[:, None, :] * b[None, :16, :], axis=2)[:, :, -1]
    assert difference(a @ b[:16].T, in_sequence) is None


def test_pandas():
    pandas = pytest.importorskip("pandas")
    series = pandas.Series([1.0, nan])
    for other in ([1.0, nan], np.array([1.0, nan]), pandas.Series([1, None], dtype="Int64")):
        assert difference(series, other) is None
    large = [pandas.Series([10**12 + k, None], dtype="Int64") for k in range(2)]
    assert difference(*large).place == "[0]"
    frame = pandas.DataFrame({"x": [1.0, nan], "s": ["a", None]})
    assert difference(frame, frame.copy()) is None
    assert difference(frame, frame.assign(s=["b", None])).place == "['s'][0]"
    assert difference(frame, frame.set_axis([5, 6])).place == ".index[0]"
    assert difference(frame, frame.rename(columns={"x": "y"})).place == ".columns[0]"


def test_polars_integers_beside_floats():
    polars = pytest.importorskip("polars")
    a, b = (polars.DataFrame({"n": [10**12 + k, None], "x": [0.5, 1.5]}) for k in range(2))
    assert (difference(a, a.clone()), difference(a, b).place) == (None, "['n'][0]")


def test_torch():
    torch = pytest.importorskip("torch")
    assert difference(torch.tensor([1.1], dtype=torch.bfloat16), [1.1]) is None
    assert difference(torch.ones(2, requires_grad=True) * 2, [2, 2]) is None
    assert difference(torch.eye(3).to_sparse(), EYE) is None
    assert difference(torch.ones(2), [1, 2]).place == "[1]"


def test_a_failure_names_kernels_size_place_and_difference():
    kernels = [lambda n: {"a": [1.0, nan]}, lambda n: {"a": [1.0 + (n > 3), nan]}]
    with pytest.raises(MismatchError) as caught:
        run(kernels, n_range=[3, 4])
    assert str(caught.value).startswith(
        "'a' and 'b' differ at size 4, in result['a'][0]: 1.0 and 2.0, which differ by 1"
    )
    assert np.isfinite(caught.value.result.timings_s).tolist() == [[True, False]] * 2
    assert np.isfinite(run(kernels, n_range=[3, 4], equality_check=None).timings_s).all()


def with_out(n):
    return np.arange(n, dtype=float), np.zeros(n)


def plus_one(a, out):
    return np.add(a, 1, out=out)


def silent(kernel):
    def call(*arguments):
        kernel(*arguments)

    return call


@pytest.mark.parametrize("first", [plus_one, silent(plus_one)])
@pytest.mark.parametrize("wrap", [silent, lambda kernel: kernel])
def test_kernels_that_share_one_out(first, wrap):
    assert run([first, wrap(plus_one)], with_out).warnings == ()
    with pytest.raises(MismatchError, match=r"\[0\]: 1\.0 and 0\.0"):
        run([first, wrap(lambda a, out: np.multiply(a, 9, out=out))], with_out)
    with pytest.raises(MismatchError):
        run([first, wrap(lambda a, out: out)], with_out)


def test_kernels_that_share_a_buffer_of_their_own():
    out = np.zeros(3)
    with pytest.raises(MismatchError):
        run([lambda a: np.add(a, 1, out=out), lambda a: np.multiply(a, 9, out=out)], np.ones)


@pytest.mark.parametrize(
    ("library", "sizes"),
    [*(("numpy", [n]) for n in (5, 300, 40_000)), ("torch", [700, 10**4, 40_000])],
)
def test_freed_memory_does_not_hold_the_answer(library, sizes):
    arrays = pytest.importorskip(library)

    def without_tail(x):
        out = arrays.empty_like(x)
        arrays.multiply(x[:-1], 2, out=out[:-1])
        return out

    for _ in range(3):  # the earlier sweeps leave right answers behind
        run([lambda x: 2 * x] * 2, arrays.ones, sizes)
        with pytest.raises(MismatchError):
            run([lambda x: 2 * x, without_tail], arrays.ones, sizes)


def test_an_out_that_holds_an_earlier_answer():
    buffer = np.zeros(100)

    def setup(n):
        buffer[n // 2 : n] = np.arange(n // 2, n) + 1.0
        return np.arange(n, dtype=float), buffer[:n]

    with pytest.raises(MismatchError):
        run([silent(plus_one), silent(lambda a, out: plus_one(a[:-1], out[:-1]))], setup, [50])


def test_an_out_of_zeros_may_be_relied_on():
    result = run([plus_one, lambda a, out: np.add(out, a + 1, out=out)], with_out, [50, 100])
    assert np.isfinite(result.timings_s).all()


@pytest.mark.parametrize("make", [lambda: np.zeros(99, int), lambda: [0] * 99])
def test_a_sum_of_what_another_kernel_left_in_a_buffer(make):
    buffer = make()

    def total(n, skipped=0):
        buffer[: n - skipped] = range(1, n - skipped + 1)
        return sum(buffer[:n])

    with pytest.raises(MismatchError):
        run([total, lambda n: total(n, 1)], None, [50])
    assert list(buffer[:51]) == [*range(1, 51), 0]


def test_a_total_that_starts_at_zero_is_no_answer():
    total = np.zeros(1)

    def adding(amount):
        return lambda n: total.__setitem__(0, total[0] + amount)

    assert run([adding(2), adding(3)]).warnings == ()


def test_a_table_that_no_kernel_writes_is_never_touched():
    table, seen = np.arange(1, 100), set()

    def copied(n):
        seen.add(table.tobytes())
        return table[:n].copy()

    assert run([copied, lambda n: table[:n]], None, [10, 50]).warnings == ()
    assert len(seen) == 1


def test_where_the_first_kernel_fails_a_difference_counts_against_both():
    machine = SimulatedMachine()
    kernels = {"a": lambda n: 1 / (n < 9), "b": lambda n: 1.0 + (n > 9), "c": lambda n: 1.0}
    with pytest.raises(MismatchError) as caught:
        machine.run({k: machine.taking(1e5, f) for k, f in kernels.items()}, [1, 10], budget=0.1)
    assert [w.kernels for w in caught.value.result.warnings if w.kind == "mismatch"] == [("c", "b")]


def test_tables_and_totals_are_left_as_the_kernels_left_them():
    table, total, calls = np.sqrt(np.arange(100.0)), np.zeros(1), []

    def counted(n):
        calls.append(n)
        np.add(total, 1, out=total)
        return np.sqrt(np.arange(float(n)))

    assert run([lambda n: table[:n], counted], None, [10, 50]).warnings == ()
    assert np.array_equal(table, np.sqrt(np.arange(100.0)))
    assert 0 < total[0] == round(total[0]) <= len(calls)


def test_in_place_is_compared_with_what_is_returned():
    assert np.isfinite(run([list.sort, sorted], lambda n: [1, 2, 3]).timings_s).all()
    with pytest.raises(MismatchError):
        run([list.reverse, sorted], lambda n: [3, 1, 2])


def test_an_iterator_is_compared_by_its_items_with_a_warning():
    result = run([lambda n: map(abs, range(n)), lambda n: list(range(n))])
    assert "'a' returns an iterator" in result.warnings[0]


def test_a_users_check_is_called_as_perfplot_calls_it():
    calls = []
    run([lambda n: ("x", 1), lambda n: ("y", 2)], equality_check=lambda *pair: calls.append(pair))
    assert calls == [("x", "y"), (1, 2)]
    for check in (np.array_equal, np.equal, np.testing.assert_allclose):
        with pytest.raises(MismatchError, match="equality_check"):
            run([np.ones, np.zeros], equality_check=check)
    with pytest.raises(ZeroDivisionError):
        run([np.ones, np.zeros], equality_check=lambda a, b: 1 / 0)
