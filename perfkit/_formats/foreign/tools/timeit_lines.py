"""What `%timeit` prints, pasted with the statements or labels that say what was timed."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from perfkit._formats.foreign.names import is_size_name, plain_digits, split_label
from perfkit._formats.foreign.records import Record, Report, at_line, in_seconds
from perfkit._formats.source import Source
from perfkit._results import Samples

_PART = r"(\d++(?:\.\d+)?(?:e[+-]\d+)?) ?([^\W\d]+)"
_SPAN = r"(?:\d++(?:d|h|min) ){0,3}\d++(?:\.\d+)?(?:e[+-]\d+)? ?[^\W\d]+"  # 1min 30s, or 2.5 ms
_PLUS_MINUS = "(?:\u00b1|\\+-|\\+/-)"
_RESULT = re.compile(
    rf"(?<![\w.,])(?P<mean>{_SPAN}) {_PLUS_MINUS} (?P<deviation>{_SPAN}) per loop"
    r"(?: \(mean \S+ std\. dev\. of (?P<runs>\d{1,9}) runs?[^)]*\)?)?"
)
# Old versions of IPython print this, and so does `python -m timeit`.
_BEST = re.compile(rf"(?<![\w,])[\d,]++ loops?, best of \d+: (?P<mean>{_SPAN}) per loop")
_PROMPT = re.compile(r"^(?:In ?\[[\d *]*\]:|Out\[\d+\]:|>>>|\.\.\.:?|\$ )\s*")
_STATEMENT = re.compile(r"(?:\w+ = )?%timeit\s+(?:-[nrp] ?\d+\s+|-[tcoq]\s+)*+(.+)")
_ASSIGNMENT = re.compile(r"([^\W\d]\w*+) ?([-+*/<]*)= ?(.+)")
_SEVERAL = re.compile(r"(\w+(?:, ?\w+)+) ?= ?([^,#]+(?:, [^,#=]+)+)(?:#.*)?")
_ECHO = re.compile(r"<TimeitResult ?: (.*)>")
_SLOWEST = re.compile(r"The slowest run.*?(cached\.?|$)")
_REMARK = re.compile(r"Compiler time|```|(?i:output|results?):?$|.*\bcached\.?$|\W*$")
_DECORATION = re.compile(r"^[#*=>|-]+ |(?<!\S)[#*=>|-]+$|:$")


class _Label(NamedTuple):
    name: str
    parameters: dict[str, str]
    is_statement: bool = False


def read(source: Source) -> Report | None:
    if "per loop" not in source.text:
        return None
    lines = [(n, _PROMPT.sub("", " ".join(line[:2000].split()))) for n, line in source.lines()]
    lines = [(n, _SLOWEST.sub("", line).strip()) for n, line in lines]
    lines = [(n, line) for n, line in lines if not _REMARK.match(line.strip("#* "))]
    # -o shows the result again as the cell's value, and with -q only there.
    plain = [(n, _ECHO.sub(r"\1", line), line) for n, line in lines]
    pairs = pairwise([(0, "", ""), *plain])
    lines = [(n, line) for above, (n, line, shown) in pairs if line == shown or line != above[1]]
    if not any(_find(line) for _, line in lines):
        return None
    report, labels, given = Report(), list[_Label](), dict[str, str]()
    for are_results, block in groupby(lines, lambda numbered: "per loop" in numbered[1]):
        if are_results:
            _read_results(list(block), labels, given, report)
        else:  # with only a new size, the label above still holds
            again = [old._replace(parameters={}) for old in labels[-1:]]
            labels = _read_labels([line for _, line in block], given) or again
    return report


def _find(line: str) -> re.Match[str] | None:
    return _RESULT.search(line) or _BEST.search(line)


def _label(text: str, given: dict[str, str]) -> _Label:
    if statement := _STATEMENT.fullmatch(text):
        return _Label(statement[1], dict(given), is_statement=True)
    name, parameters = split_label(_DECORATION.sub("", text.strip()).strip())
    return _Label(name, given | parameters)


def _read_labels(lines: list[str], given: dict[str, str]) -> list[_Label]:
    """The labels for the results below. A line such as `n = 1000` goes into `given` instead."""
    statements, nearest, mentioned = [], [], dict[str, str]()
    for place, line in enumerate(lines):
        if line.startswith("%%timeit"):
            return [_Label("; ".join(lines[place + 1 :]), given | mentioned, is_statement=True)]
        label = _label(line, {})
        if label.is_statement:
            given |= mentioned
            mentioned = {}
            statements.append(_label(line, given))
        elif several := _SEVERAL.fullmatch(line):  # n, m = 10, 20
            names, values = (re.split(", ?", part.strip()) for part in several.groups())
            given |= zip(names, map(plain_digits, values), strict=False)
        elif not label.name:
            given |= label.parameters
        elif (assignment := _ASSIGNMENT.fullmatch(line)) and assignment[1] in given:
            # What cannot be worked out becomes text, so that the old size does not linger.
            value = re.split("[#;]", assignment[3])[0].strip()
            given[assignment[1]] = line if assignment[2] else plain_digits(value)
        else:
            nearest = [label]
            mentioned |= {
                k: v for k, v in label.parameters.items() if k in given or is_size_name(k)
            }
    # A statement in a loop runs many times, and only what the loop prints tells those apart.
    is_loop = any(re.match(r"for .* in .*:", line) for line in lines)
    return nearest if not statements or (is_loop and nearest) else statements


def _read_results(
    lines: list[tuple[int, str]], labels: list[_Label], given: dict[str, str], report: Report
) -> None:
    # A notebook prints the results of a cell together, in the order of its statements.
    above: Sequence[_Label | None] = labels if len(labels) == len(lines) else [None] * len(lines)
    for (number, line), label in zip(lines, above, strict=True):
        if not (match := _find(line)):
            report.unread[number] = line
            continue
        before = _label(re.sub(r"(^#| #|->|=|,)$", "", line[: match.start()].strip()).strip(), {})
        after = _label(line[match.end() :].strip("#<-| "), {})
        for beside in (before, after):
            is_remark = beside is after or _REMARK.match(beside.name)
            is_own = not (is_remark and label and label.is_statement)
            if is_own and (beside.name or beside.parameters):
                label = beside._replace(name=beside.name or (label.name if label else ""))
                break
        with at_line(number):
            if not label and (labels or len(lines) > 1):
                raise ValueError(
                    f"{len(lines)} results follow {len(labels)} labels; put each result under its "
                    "%timeit statement or a label, as in 'numpy n=1000'"
                )
            samples = _samples(match, report)
        name, parameters, _ = label or _Label("", {})
        report.records.append(Record(name or "time", given | parameters, samples))


def _samples(match: re.Match[str], report: Report) -> Samples:
    def seconds(span: str) -> float:
        units = {"h": "hr", "d": "day"}
        return sum(in_seconds(float(n), units.get(u, u)) for n, u in re.findall(_PART, span))

    if (runs := int(match.groupdict().get("runs") or 0)) < 2:
        return report.mean_of(seconds(match["mean"]), None, runs)
    # IPython divides by the runs, and not by one fewer.
    deviation = seconds(match["deviation"]) * (runs / (runs - 1)) ** 0.5
    return report.mean_of(seconds(match["mean"]), deviation, runs)
