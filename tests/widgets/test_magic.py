import re
import sys
import threading
from functools import partial

import pytest
from IPython.core.error import UsageError

import perfkit as pk
from perfkit._widgets import magic, magic_cell
from tests.simulation import SimulatedMachine


@pytest.fixture
def names(monkeypatch):
    """A notebook's variables, where `spend(ns)` is all that moves the clock."""
    machine = SimulatedMachine()
    monkeypatch.setattr(magic, "sweep", partial(pk.sweep, clock=machine.clock))
    return {"spend": machine.spend}


def test_a_planted_crossover_is_found_and_setup_is_not_timed(names):
    names["fixed"] = 50_000
    cell = "half = n / 2\nspend(7777)\n---\nA: spend(n)\nB: spend(fixed + half)\n"
    result = magic.run_cell("1e4 1e6 -o -q -b 0.3 --work '8 * n'", cell, names)
    (crossover,) = result.crossovers()
    assert (crossover.below, crossover.above) == ("A", "B")
    assert crossover.low <= 100_000 <= crossover.high
    assert result.timings_s[0, 0] == pytest.approx(1e-5)
    assert result.work[0] == 80_000
    assert not {"n", "half"} & names.keys()


def test_labels_blocks_and_statements_that_span_lines(names):
    cell = """
# a comment
spend(1000)
spend(1000)
for loop:
    for _ in range(2):
        spend(1000)

"a: b": spend(
3000
)
for _ in range(4): spend(1000)
lambda: spend(5000)
sort (full): spend(7000)
spend(max(8000, 0, key=lambda v: v))
match (n):
    case _: spend(9000)
text:  # its lines keep their indentation
    spend(1000 * len('''
    a'''))
"""
    result = magic.run_cell("5 -oq -b 0.05", cell, names)
    assert dict(zip(result.labels, result.timings_s[:, 0] * 1e6, strict=True)) == pytest.approx(
        {
            "spend(1000)": 1,
            "spend(1000) (line 5)": 1,
            "for loop": 2,
            "a: b": 3,
            "for _ in range(4): spend(1000)": 4,
            "lambda": 5,
            "text": 6,
            "sort (full)": 7,
            "spend(max(8000, 0, key=lambda v: v))": 8,
            "match n: case _: spend(9000)": 9,
        }
    )


def test_a_statement_that_changes_its_input_gets_copies(names):
    names |= {"seen": set(), "x": [3, 1, 2, 0]}
    cell = "import math\nx = x[:n]\n---\nseen.add(tuple(x)); x.sort(); spend(math.exp(9))"
    assert magic.run_cell("--sizes [3] -q -b 0.01 -v kept", cell, names) is None
    assert names["seen"] == {(3, 1, 2)}
    assert not [warning for warning in names["kept"].warnings if "cannot be copied" in warning]


def test_a_statement_is_one_plain_function_call():
    setup, kernels = magic_cell.compiled("x = [n]\n---\nsys._getframe(1), x", {"sys": sys})
    caller, x = next(iter(kernels.values()))(*setup(3))
    assert (caller.f_code.co_filename, x) == (__file__, [3])


def test_results_are_compared_unless_told_otherwise(names):
    cell = "a: spend(1000); n\nb: spend(1000); y = n + 1"
    with pytest.raises(UsageError, match=r"'a' and 'b' differ.*--no-check"):
        magic.run_cell("5 -q -b 0.01", cell, names)
    assert magic.run_cell("5 -oq -b 0.01 --no-check", cell, names).labels == ("a", "b")


def test_what_was_measured_before_a_disagreement_is_kept(names, monkeypatch):
    monkeypatch.setattr(magic, "display", (shown := []).append)
    cell = "a: spend(1000); n\nb: spend(1000); min(n, 10)"
    with pytest.raises(UsageError, match="differ at size 100"):
        magic.run_cell("-n [1,10,100] -b 0.01 -v kept", cell, names)
    assert (shown, names["kept"].interrupted) == ([names["kept"]], True)
    assert names["kept"].timings_s[:, 0] == pytest.approx(1e-6)


def test_an_unfinished_sweep_does_not_replace_a_finished_one(names, capsys):
    def interrupt():
        raise KeyboardInterrupt

    magic.run_cell("10 100k -q -b 0.05 -v r", "spend(1000 + n)", names)
    assert (earlier := names["r"]).n_range[-1] == 100_000
    magic.run_cell("10 100 -v r", "interrupt()\n---\nspend(n)", names := names | locals())
    assert (names["r"] is earlier, "r keeps its earlier" in capsys.readouterr().err) == (True, True)


def test_a_misspelt_statement_gets_its_error_alone_and_the_rest_is_refined(names):
    cell = "a: summ(n)\nb: spend(n)\nc: spend(50_000 + n / 2)"
    result = magic.run_cell("1e3 1e7 -oq -b 0.5", cell, names)
    assert [each.cause for each in result.warnings] == ["NameError: name 'summ' is not defined"]
    assert result.crossovers()[0].high < 1.2 * result.crossovers()[0].low
    assert result.answer.endswith("; confirm it with --processes 8.")


def test_a_statement_may_add_to_a_variable_of_the_notebook():
    names = {"tally": 10}
    setup, kernels = magic_cell.compiled("a: tally += n\nb: tally = tally + n; tally", names)
    arguments = setup(3)
    assert ([kernel(*arguments) for kernel in kernels.values()], names["tally"]) == ([13, 16], 10)


@pytest.mark.parametrize(
    ("line", "cell", "message"),
    [
        ("--nonsense", "n", "--nonsense"),
        ("ten", "n", "'ten'"),
        ("1 2 3", "n", "--sizes"),
        ("100 10", "n", "start <= stop"),
        ("1 9 -n [1]", "n", "not both"),
        ("-n absent", "n", "'absent'"),
        ("-n 'int.logspce(1, 3)'", "n", "in --sizes: AttributeError: type object 'int' has no"),
        ("-v 2x", "n", "'2x'"),
        ("", "x = 1\n---\n", "nothing to time"),
        ("", "x = 1\n---\nx\n---\nx", "line 5"),
        ("", "x = 1\n---\nx\nb: x +* 1", "line 5"),
        ("", "x = = 1\n---\nx", "line 2"),
        ("", "a: n\na: n", "'a' is used twice"),
        ("", "a:\nb: n", "'a' has no statement"),
        ("-q", "x = 1\n---\nsun(x)", "line 4 of the cell: NameError: name 'sun' is not defined"),
        ("-q", "x = n / 0\n---\nx", "line 2 of the cell: ZeroDivisionError"),
        ("-b 0", "n", "budget"),
        ("", "a: yield n", "cannot yield"),
        ("", "x = [n]\nsum(x)", "--- below the setup"),
    ],
)
def test_errors_name_the_cause(names, line, cell, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        magic.run_cell(line, cell, names)


def test_load_ext_adds_the_magic_without_numba(python, jupyter_environment):
    printed = python("""
        import sys
        from IPython.core.interactiveshell import InteractiveShell

        shell = InteractiveShell.instance()
        shell.run_cell("%load_ext perfkit\\ntop = 30").raise_error()
        shell.run_cell("%%sweep 10 {top} -q -b 0.2 -v r\\nx = [1] * n\\n---\\nsum(x)\\nlen(x)")
        result = shell.user_ns["r"]
        print(*result.labels, result.n_range[-1], "numba" in sys.modules)
    """)
    assert printed == "sum(x) len(x) 30 False"


def test_a_cell_runs_in_new_processes_with_only_the_variables_that_it_reads():
    names = {"scale": 3, "x": threading.Lock(), "_": threading.Lock(), "twice": lambda v: 2 * v}
    cell = "import math\nx = n * scale\n---\nA: twice(math.floor(x))\nB: [2 * x for _ in 'a'][0]\n"
    names["xml"] = __import__("xml.dom.minidom")
    cell = cell.replace("import math", "import math; xml.dom.minidom")
    result = magic.run_cell("-n [1,2] -p 2 -b 0.5 -o -q", cell, names)
    assert all(len(set(cell.processes)) == 2 for row in result.samples for cell in row)
