"""Thresholds as Python or C source that needs no perfkit."""

import keyword
import re
from collections.abc import Sequence

import numpy as np

from perfkit._results.choices import Band, Step, bands, has_own_work, steps
from perfkit._results.map import Map
from perfkit._results.result import Result
from perfkit._results.sheet import one_line
from perfkit._results.units import format_limits, format_size

_C_KEYWORDS = """auto bool case char const default do double enum extern float goto inline int long
    register restrict short signed sizeof static struct switch typedef union unsigned void volatile
"""


def export(result: Result, language: str, name: str, unit: str) -> str:
    language = _checked(language, name)
    found = steps(result, result.labels)
    notes = [
        f"Unit of work: {unit or unit_of_work(result)}.",
        f"Measured for work from {format_size(result.work.min())} to "
        f"{format_size(result.work.max())}; beyond that, the choice at the nearer end holds.",
        f"'{found[0].label}' runs " + ("first." if found[1:] else "always: there is no threshold."),
    ]
    constants = {}
    for place, step in enumerate(found[1:], 1):
        constants[f"{name.upper()}_THRESHOLD" + f"_{place}" * (len(found) > 2)] = step.start
        reason = "no crossover was measured here: a kernel was skipped, or neither clearly wins"
        if step.interval:
            reason = format_limits(*step.interval, step.has_spread)
        notes.append(f"'{step.label}' where work >= {format_size(step.start)} ({reason}).")
    body = _tests(language, result.labels, "work", found, list(constants))
    return _source(language, result, notes, name, ["work"], constants, body)


def export_map(map_: Map, language: str, name: str) -> str:
    language = _checked(language, name)
    x_ends, y_ends = map_._territory.x_ends, map_._territory.y_ends
    notes = [
        f"{axis} is {label}, measured from {format_size(low)} to {format_size(high)}."
        for axis, label, (low, high) in (("x", map_.xlabel, x_ends), ("y", map_.ylabel, y_ends))
    ]
    notes.append("Between measured points, time ratios are interpolated.")
    for point in map_.boundary():
        x, y = map(format_size, (point.x, point.y))
        notes.append(
            f"'{point.below}' to '{point.above}' at x = {x}, y = {y} "
            f"({point.along}: {format_limits(point.low, point.high, point.has_spread)})."
        )
    body = _band_tests(language, map_.labels, bands(map_, map_.labels))
    return _source(language, map_, notes, name, ["x", "y"], {}, body)


def _checked(language: str, name: str) -> str:
    if str(language).lower() not in ("python", "c"):
        raise ValueError(f'language must be "python" or "c", got {language!r}')
    valid = isinstance(name, str) and re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", name)
    if not valid or keyword.iskeyword(name) or name in _C_KEYWORDS.split():
        raise ValueError(f"name must be an identifier in both Python and C, got {name!r}")
    return language.lower()


def unit_of_work(result: Result) -> str:
    size = result.xlabel or "the sweep's size n"
    if not has_own_work(result):
        return size
    n, work = result.n_range[-1].item(), result.work[-1].item()
    for power in (1, 2, 3) if n else ():
        factor = work / float(n) ** power
        if np.allclose(result.work, factor * result.n_range.astype(float) ** power, 1e-12, 0):
            formula = f"{factor:.12g} * " * (factor != 1) + " * ".join("n" * power)
            return f"{formula}, where n is {result.xlabel or 'the size'}"
    return f"what the sweep's work= returns, such as {format_size(work)} where {size} is {n}"


def _tests(
    language: str, labels: Sequence[str], variable: str, line: list[Step], limits: list[str]
) -> list[str]:
    """Statements that return the kernel for `variable`: its label in Python, its index in C."""

    def answer(label: str) -> str:
        if language == "python":
            return f"return {label!a}"
        return f"return {labels.index(label)}; /* '{_c_comment(label)}' */"

    lines = []
    for step, limit in reversed(list(zip(line[1:], limits, strict=True))):
        lines += _if(language, f"{variable} >= {limit}", [answer(step.label)])
    return [*lines, answer(line[0].label)]


def _band_tests(language: str, labels: Sequence[str], found: list[Band]) -> list[str]:
    lines = []
    for band in reversed(found):
        limits = [literal(step.start) for step in band.steps[1:]]
        tests = _tests(language, labels, "x", band.steps, limits)
        lines += tests if band is found[0] else _if(language, f"y >= {literal(band.start)}", tests)
    return lines


def _if(language: str, condition: str, body: list[str]) -> list[str]:
    if language == "python":
        return [f"if {condition}:", *_indented(body)]
    return [f"if ({condition}) {{", *_indented(body), "}"]


def _source(
    language: str,
    measured: Result | Map,
    notes: list[str],
    name: str,
    parameters: list[str],
    constants: dict[str, float],
    body: list[str],
) -> str:
    machine = measured.machine
    versions = [f"{library} {version}" for library, version in machine.versions.items()]
    about = [
        # Python reads an encoding from the first two lines, so those hold no text of the user's.
        "The fastest kernel, as measured by perfkit.",
        "",
        *([f"Sweep: {measured.title}"] if measured.title else []),
        "Machine: " + ", ".join(filter(None, [str(machine), machine.system, *versions])),
        *notes,
        *measured._scope,
        *(f"Warning: {warning}" for warning in measured.warnings),
    ]
    if language == "python":
        lines = comment(language, about)
        lines += [f"{constant} = {literal(value)}" for constant, value in constants.items()]
        lines += ["", "", f"def {name}({', '.join(parameters)}):"]
        return "\n".join([*lines, *_indented(['"""The label of the kernel to run."""', *body]), ""])
    signature = ", ".join(f"double {parameter}" for parameter in parameters)
    labels = ", ".join(map(_c_string, measured.labels))
    lines = [
        *comment(language, about),
        *(f"#define {constant} {literal(value)}" for constant, value in constants.items()),
        "",
        "/* The index of the kernel to run, in the order of the sweep. */",
        f"static inline int {name}({signature}) {{",
        # A parameter that no test reads would draw a warning.
        *_indented([f"(void){p};" for p in parameters if f"if ({p} >=" not in "".join(body)]),
        *_indented(body),
        "}",
        "",
        f"static inline const char *{name}_label({signature}) {{",
        f"    static const char *const labels[] = {{{labels}}};",
        f"    return labels[{name}({', '.join(parameters)})];",
        "}",
    ]
    return "\n".join([*lines, ""])


def comment(language: str, lines: Sequence[str]) -> list[str]:
    if language == "python":
        return [f"# {one_line(line)}".rstrip() for line in lines]
    return ["/*", *(f" * {_c_comment(line)}".rstrip() for line in lines), " */"]


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def literal(value: float) -> str:
    return repr(value if abs(value) < 2**63 else float(value))


def _c_comment(text: str) -> str:
    """Parts the pairs that open or close a comment, or start a trigraph."""
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", one_line(text))


def _c_string(text: str) -> str:
    """Octal escapes, unlike hexadecimal ones, end after three digits."""
    data = text.encode(errors="backslashreplace")
    plain = (chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}" for b in data)
    return f'"{"".join(plain)}"'
