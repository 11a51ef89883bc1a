"""No way of choosing a kernel lets a bad one through."""

from contextlib import nullcontext
from pathlib import Path

import pytest

import perfkit as pk
from tests.answers import bad_kernels
from tests.answers.bad_kernels import ROWS, SIZES, clock, floats, pair
from tests.diff.conftest import repo  # noqa: F401 - a fixture

BENCH = """
import bad_kernels as table, lib
def of(rows):
    kernels = {row: table.pair(row)[lib.SIDE] for row in rows}
    return dict(kernels=kernels, n_range=table.SIZES, setup=table.floats, clock=table.clock)
"""


def swept(kernels):
    try:
        return pk.sweep(kernels, SIZES, floats, clock=clock, budget=0.5, show_progress=False), False
    except pk.MismatchError as error:
        return error.result, True


def check_sweep_dispatcher_and_export(row, kind):
    kernels = pair(row)
    result, has_raised = swept(kernels)
    assert has_raised == (kind == "mismatch")
    assert (kind, ("bad",)) in [(each.kind, each.kernels) for each in result.warnings]
    if not any(map(any, result.samples)):
        with pytest.raises(ValueError, match="no timings"):
            result.export("python")
        return
    names = {}
    exec(result.export("python"), names)
    assert {names["choose"](n) for n in range(1, 5000, 7)} == {"honest"}
    stand_ins = {label: lambda x, label=label: label for label in kernels}
    with pytest.warns(match="'bad' is never chosen") if kind != "failed" else nullcontext():
        dispatch = pk.dispatcher(stand_ins, result)
    assert {dispatch(range(n)) for n in range(1, 5000, 7)} == {"honest"}


def check_tune(row, kind):
    kernels = pair(row)
    f = pk.tunable(n_range=SIZES, setup=floats, name=row)(kernels["honest"])
    f.variant(kernels["bad"], name="bad")
    report = f.tune(2, clock=clock, show_progress=False)
    (dropped,) = report.dropped
    assert dropped.kernels == ("bad",)
    assert dropped.kind == ("mismatch" if kind in ("changed input", "lazy") else kind)
    assert "bad" not in str(report.proposal) + str(f.rule) + f.export()
    with pytest.raises(ValueError, match="this rule is refused, since 'bad'"):
        f.rule = [(0, "bad"), (150, "kernel")]
    assert f.rule.source == "default"


@pytest.mark.slow
def test_every_bad_kernel_is_stopped_everywhere(repo):  # noqa: F811
    for row, (_, _, kind) in ROWS.items():
        try:
            check_sweep_dispatcher_and_export(row, kind)
            check_tune(row, kind)
        except BaseException as error:
            error.add_note(f"in the row {row!r}")
            raise
    table = Path(bad_kernels.__file__).read_text()
    repo.commit({"bench.py": BENCH, "bad_kernels.py": table, "lib.py": "SIDE = 'honest'"})
    repo.write({"lib.py": "SIDE = 'bad'"})
    found = pk.diff(repo.target("of"), settings={"rows": list(ROWS)}, budget=0.1)
    warned = {(w.kind, label) for w in found.warnings for label in w.kernels}
    skipping = {("cached", "cached"), ("lazy", "lazy"), ("unchecked", "opaque")}
    assert warned >= skipping
    assert {each.label for each in found.regressions()} == ROWS.keys() - {r for _, r in skipping}
    with pytest.raises(ValueError, match="could not time its work"):
        pk.diff(repo.target("of"), settings={"rows": ["cached"]}, budget=0.1)
