"""Running the notebooks, and holding each one's last sentence against what it measured."""

import pickle
import re
from pathlib import Path
from types import SimpleNamespace

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import perfkit as pk
from perfkit._plots.regions import regions

NOTEBOOKS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))

_KEEP = """
import pickle
_kept = {{k: v for k, v in globals().items() if isinstance(v, pk.Result | pk.Map | float | str)}}
_kept |= {{k: globals()[k] for k in ("results", "report", "found") if k in globals()}}
with open({path!r}, "wb") as file:
    pickle.dump({{k: v for k, v in _kept.items() if k[0] != "_"}}, file)
"""


def executed(path, folder):
    """Each code cell's outputs by its id, and the notebook's results by their variables."""
    notebook, work, kept = nbformat.read(path, as_version=4), folder / "work", folder / "kept"
    work.mkdir()
    notebook.cells.append(nbformat.v4.new_code_cell(_KEEP.format(path=str(kept))))
    NotebookClient(notebook, timeout=900, resources={"metadata": {"path": work}}).execute()
    assert not list(work.iterdir())
    outputs = {cell.id: cell.outputs for cell in notebook.cells[:-1] if cell.cell_type == "code"}
    return outputs, SimpleNamespace(**pickle.loads(kept.read_bytes()))


def printed(outputs):
    return "".join(output.get("text", "") for output in outputs)


def checked_answer(path, outputs, found):
    answer = printed(outputs["answer"]).strip()
    assert re.fullmatch(r"[^\n]+\.", answer), answer
    assert ". " not in answer, answer
    CHECKS[path.stem](answer, found)
    return answer


def numbers(answer):
    return [float(n.replace(",", "")) for n in re.findall(r"(?<= )\d[\d,]*\.?\d*(?=\W)", answer)]


def advice_holds(answer, result):
    """What it says to use at a size is not much slower than another there, nor on the strip."""
    if not (advice := re.search(r"[Uu]se ('.*)", answer)):
        assert "Cannot tell" in answer
        assert not result.crossovers()
        return
    steps = re.findall(r"'([^']+)'(?: (?:from|below) (?:work )?([\d,]+))?", advice[1].split(":")[0])
    starts = [0, *(float(n.replace(",", "")) for _, n in steps if n)]
    chosen = [label for label, _ in steps][: len(starts)]
    cost = pk.regret(result, lambda work: chosen[np.searchsorted(starts, work, "right") - 1])
    assert cost.mean < 0.1 or "Cannot tell" in answer or any(result.warnings), (answer, cost)
    for region in regions(result):
        if len(region.kernels) == 1 and region.contested and region.stop > 10 * region.start:
            middle = np.interp(np.sqrt(region.start * region.stop), result.n_range, result.work)
            own = chosen[np.searchsorted(starts, middle, "right") - 1]
            rows = result.table(result.labels[region.kernels[0]]).rows
            ratios = [
                r.ratio for r in rows if r.label == own and region.start < r.size < region.stop
            ]
            assert np.nanmedian(ratios) < 1.25 or "Cannot tell" in answer, (answer, region)


def tour(answer, found):
    advice_holds(answer, found.confirmed)
    assert "Provisionally" not in answer
    assert not found.result.crossovers() or found.result.answer.startswith("Provisionally")


def threads(answer, found):
    assert answer.startswith(f"For {found.result.title} with threads=")
    rows = [row for row in found.result.table("serial").rows if row.label == "parallel"]
    if "threads pay from" in answer:
        assert np.median([row.ratio for row in rows if row.size >= numbers(answer)[-1]]) < 1
    else:
        assert sum(row.ratio_high < 0.7 for row in rows) < 3


def matmul(answer, found):
    rates = found.square.flops / found.square.timings_s[found.square.labels.index("numpy")]
    first, second = (float(n.replace(",", "")) for n in re.findall(r"([\d,.]+) times", answer))
    assert first >= np.nanmax(rates) / rates[0] - 1
    assert first + 1 >= second


def sparse(answer, found):
    if advice := re.match(r"Use '(\w+)' where", answer):
        points = [p for p in found.found.boundary() if p.below == advice[1]]
        first = numbers(answer)[:2]
        assert any(sorted([p.x, p.y]) == pytest.approx(sorted(first), rel=0.01) for p in points)
    elif "other programs" in answer:
        kernels = [own for row in found.found.slices for own in row.samples]
        assert any(cell._lacked_cores for own in kernels for cell in own)
    else:
        assert not found.found.boundary()


def access(answer, found):
    interpreted, compiled, size, ratio = numbers(answer)
    assert {interpreted, compiled} <= {
        float(f"{ns:.3g}") for ns in found.access.timings_s[:, 0] / found.access.n_range[0] * 1e9
    }
    rows = found.transposes.table("plain copy").rows
    (row,) = (row for row in rows if (row.label, row.size) == ("numpy", size))
    assert ratio == pytest.approx(row.ratio, abs=0.051)


def perfplot(answer, found):
    agreed, sizes, factor = numbers(answer)
    columns = np.searchsorted(found.ours.n_range, found.theirs.n_range)
    winners = (
        np.nanargmin(t, axis=0) for t in (found.ours.timings_s[:, columns], found.theirs.timings_s)
    )
    assert np.equal(*winners).sum() <= agreed <= sizes == len(columns)
    assert factor == pytest.approx(found.fresh / found.reused, abs=0.051)


def your_function(answer, found):
    report = found.report
    assert (
        ("now runs" in answer) == (report.decision == "change") == (report.rule.source == "tuned")
    )
    lost = pk.regret(report.result, lambda n: "nearest(rows=256, columns=256)").mean
    assert "now runs" in answer or "Cannot tell" in answer or lost < 0.5
    assert "now runs" in answer or not 10 < lost < np.inf  # no noise hides so large a gain


def slow_line(answer, found):
    line = found.found.lines[0]
    assert answer.startswith('Line 11, `if order["customer"] in refunded:`, grows as ')
    if "larger sizes would tell" not in answer:  # as it may say beside other work
        sizes = found.found.n_range
        assert line.seconds[-1] / line.seconds[0] > 4 * sizes[-1] / sizes[0]
    assert found.both.answer.startswith("Use 'clean_fast' at every size")


def audit(answer, found):
    lost = pk.regret(found.result, 1_000_000, below="hash table", above="np.isin")
    assert "_MINIMUM_COMP_ARR_LEN" in answer
    assert answer.startswith("Change") or lost.low < 1  # no noise hides so large a loss
    assert not answer.startswith("Change") or (lost.mean > 0.02 and "times the memory" in answer)


CHECKS = {
    "01-tour": tour,
    "02-threads": threads,
    "03-elementwise": lambda answer, found: advice_holds(answer, found.results[found.expression]),
    "04-matmul": matmul,
    "05-sparse": sparse,
    "06-access": access,
    "07-perfplot": perfplot,
    "08-your-function": your_function,
    "09-slow-line": slow_line,
    "10-audit": audit,
}
