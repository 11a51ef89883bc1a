"""`load`: one file of perfkit's own, or any files as one comparison."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from perfkit._formats import own_csv, own_json
from perfkit._formats.foreign.assembly import Selection, assemble, select
from perfkit._formats.foreign.recognition import read_foreign, unknown_kind
from perfkit._formats.foreign.records import Record, Report
from perfkit._formats.foreign.tools import criterion
from perfkit._formats.limits import Saved, in_range
from perfkit._formats.source import Asked, NotText, read_source
from perfkit._results import Result
from perfkit._results.cases import Cases

_LONGEST_CAUSE = 1200


def load(
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    size: str | None = None,
    where: Mapping[str, object] | None = None,
    time: str | Sequence[str] | None = None,
) -> Any:
    """Read a saved result, map, profile, record or set of cases, or another tool's results.

    The content decides how, and the file may be gzipped. Reads pytest-benchmark, pyperf, asv,
    %timeit, hyperfine, Google Benchmark, Go, Criterion, cargo bench, JMH, BenchmarkDotNet and plain
    tables.

    Args:
        path: A file, a Criterion folder, or a list of them to load as one comparison.
        size: The parameter that is the size, where the file does not make it plain.
        where: Keeps the benchmarks with these values, as in `{"align": 0}`. A list allows several.
            Besides the file's parameters there are "name" and "group".
        time: In a plain table, the heading of the times, or a list of one for each kernel.

    Raises:
        ValueError: If a file is damaged, ambiguous, too new, too large or of unknown kind.
    """
    return load_alike([path], size=size, where=where, time=time)[0]


def load_alike(
    paths: Sequence[Any], size: str | None = None, where: Any = None, time: Any = None
) -> list[Any]:
    """A result for each path, in which the same benchmark has the same label."""
    if where is not None and not isinstance(where, Mapping):
        raise TypeError(f"where must be a dict such as {{'align': 0}}, got {where!r}")
    asked = Asked(size, where or {}, (time,) if isinstance(time, str) else tuple(time or ()))
    lists = [[path] if isinstance(path, str | os.PathLike) else list(path) for path in paths]
    found = [_selected([Path(each).expanduser() for each in own], asked) for own in lists]
    alike = [each for each in found if isinstance(each, Selection)]
    for place, each in enumerate(found):
        with _naming(", ".join(map(str, lists[place]))):
            found[place] = in_range(assemble(each, alike) if isinstance(each, Selection) else each)
    return found


def _selected(files: list[Path], asked: Asked) -> Saved | Selection:
    if not files or len(set(files)) < len(files):
        raise ValueError("give one or more files to load, each of them once")
    reports = {}
    for file in files:
        with _naming(str(file)):
            content = _read(file, asked)
            if not isinstance(content, Report):
                has_its_size = asked.size in (None, getattr(content, "xlabel", None))
                if len(files) == 1 and has_its_size and not asked.where:
                    return content
                content = _as_report(content)
            if not content.records:
                raise ValueError("it holds no benchmarks")
            reports[file] = content
    with _naming(", ".join(map(str, files))):
        return select(reports, asked)


@contextmanager
def _naming(files: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise ValueError(f"cannot load {files}: it needs more memory than there is") from None
    except ValueError as error:
        cause, half = str(error), _LONGEST_CAUSE // 2
        if len(cause) > _LONGEST_CAUSE:  # it quotes a cell, which may be of any length
            cause = f"{cause[:half]} ... {cause[-half:]}"
        raise ValueError(f"cannot load {files}: {cause}") from None


def _read(file: Path, asked: Asked) -> Saved | Report:
    if file.is_dir():
        return criterion.read_folder(file)
    try:
        source = replace(read_source(file), asked=asked)
    except NotText as error:
        raise unknown_kind(file, f"{error}, so ") from None
    try:
        if own_json.recognises(source):
            return own_json.read(source)
        return own_csv.read(source) if own_csv.recognises(source) else read_foreign(source)
    except ValueError as error:  # a wrong guess of the code page may be the cause
        raise ValueError(". ".join([str(error), *source.warnings])) from None


def _as_report(result: Saved) -> Report:
    if isinstance(result, Cases):
        raise ValueError("a file of several cases loads only by itself, without size= or where=")
    if not isinstance(result, Result):
        raise ValueError(f"a {result._kind} loads only by itself, without size= or where=")
    records = [
        Record(label, {"size": str(size)}, cell)
        for label, row in zip(result.labels, result.samples, strict=True)
        for size, cell in zip(result.n_range.tolist(), row, strict=True)
        if cell
    ]
    # Rounds pair the kernels of one sweep, and would pair unrelated times across files.
    unpaired = [
        replace(r, samples=replace(r.samples, rounds=None, processes=None)) for r in records
    ]
    return Report(unpaired, result.machine, list(result.warnings))
