"""Which parameter is the size."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from perfkit._formats.foreign.names import as_number, is_size_name, plain_digits, some
from perfkit._formats.foreign.records import Record
from perfkit._results.wording.units import join_words

FROM_NAME = "number in the name"

# These say how a benchmark ran, and are the size only when asked for.
_SETTINGS = {"procs", "threads", "Affinity", "UnrollFactor"}
_SETTINGS |= {f"{word}Count" for word in ("Iteration", "Launch", "Warmup", "Invocation")}

# Not the end of a longer expression, as in 0.5, 10**6 or 1<<20.
_NUMBER = r"(?<!\d)(?<!\d[.,e])(?<!\*\*|<<)(?<!\^)(\d{1,18}(?:[_,]000)*(?:e\d|[kKMG]i?B?)?)"
_ENDINGS = (
    re.compile(rf"[_ -]?{_NUMBER}$|(?<=\(){_NUMBER}(?=\)+$)"),
    re.compile(rf"[/_ -](?i:tiny|small|medium|large|xlarge|big|huge)[_ -]?{_NUMBER}$"),
)
_LEAST_SERIES = 3


def values_of(records: Iterable[Record]) -> dict[str, list[str]]:
    """The distinct values of each parameter."""
    values: dict[str, dict[str, None]] = {}
    for record in records:
        for name, value in record.parameters.items():
            values.setdefault(name, {})[value] = None
    return {name: list(each) for name, each in values.items()}


def find_size(records: list[Record], asked: str | None, settings: Collection[str]) -> str | None:
    values = values_of(records)
    words = {name: [v for v in each if as_number(v) is None] for name, each in values.items()}
    twins = {name: _same_number(each) for name, each in values.items() if not words[name]}
    numeric = [name for name in twins if not twins[name]]
    varying = [name for name in numeric if len(values[name]) > 1]

    def listed(names: list[str]) -> str:
        return join_words([f"{name} ({some(values[name], 4)})" for name in names]) or "none"

    for name in filter(is_size_name, values) if asked is None else [asked]:
        if twins.get(name):
            raise ValueError(
                f"{name} cannot be the size: {some(twins[name])} are the same number; "
                "keep one of them with where="
            )
    if asked is not None:
        if words.get(asked):
            raise ValueError(f"{asked} cannot be the size: {words[asked][0]!r} is not a number")
        if asked not in values:
            raise ValueError(f"size= names {asked!r}, but the candidates are {listed(numeric)}")
        return asked
    for name in filter(is_size_name, values):
        if 0 < len(words[name]) < len(values[name]):
            raise ValueError(
                f"{name} has the value {words[name][0]!r} among its numbers; correct it, "
                "or choose values with where="
            )
    varying = [name for name in varying if name not in _SETTINGS and name not in settings]
    varying = [name for name in varying if not _are_versions(values[name])]
    named = [name for name in numeric if is_size_name(name) and name not in _SETTINGS]
    if not varying:
        named = named or [name for name in numeric if re.fullmatch(r"arg\d+", name)]
        return named[0] if len(named) == 1 else None
    if len(varying) == 1:
        is_switch = len(values[varying[0]]) == 2 and varying[0] not in [*named, "arg1"]
        return named[0] if is_switch and len(named) == 1 else varying[0]
    plain = [name for name in varying if name in named]
    # A parameter with more values than the one that is called a size leaves room for doubt.
    if len(plain) == 1 and len(values[plain[0]]) == max(len(values[name]) for name in varying):
        return plain[0]
    raise ValueError(
        f"the size could be any of {listed(varying)}; choose one with size={varying[0]!r}, "
        "and keep one value of another with where="
    )


def _are_versions(values: list[str]) -> bool:
    """As numbers, 3.9 and 3.10 would both have one decimal, or both have two."""
    decimals = [value.partition(".")[2] for value in values]
    return any(re.fullmatch("[1-9]0", each) for each in decimals) and 1 in map(len, decimals)


def _same_number(values: list[str]) -> list[str]:
    """Spellings such as the versions 3.1 and 3.10, which as sizes would be merged."""
    number, count = Counter(map(as_number, values)).most_common(1)[0]
    return [value for value in values if as_number(value) == number] if count > 1 else []


def with_sizes_from_names(records: list[Record]) -> list[Record] | None:
    """Reads Fib10, Fib20 and Fib30 as sizes. Sha256 and Sha512 are too few to be a series.

    Among other benchmarks it takes two series with a size in common, and a mark before the number,
    since variant1, variant2 and variant3 only count.
    """
    names = {record.name for record in records}
    found = _series(names, needs_mark=False)
    if found.keys() != names:
        found = _series(names, needs_mark=True)
        rivals = Counter(number for _, number in found.values())
        if max(rivals.values(), default=0) < 2:
            return None
        # A slow kernel may have run at only some of the sizes.
        short = _split(names - found.keys(), _ENDINGS[0], needs_mark=True)
        found |= {name: parts for name, parts in short.items() if parts[1] in rivals}
    return [
        replace(r, name=found[r.name][0], parameters=r.parameters | {FROM_NAME: found[r.name][1]})
        if r.name in found
        else r
        for r in records
    ]


def _series(names: set[str], needs_mark: bool) -> dict[str, tuple[str, str]]:
    found: dict[str, tuple[str, str]] = {}
    for ending in _ENDINGS:
        split = _split(names - found.keys(), ending, needs_mark)
        counts = Counter(split.values())
        lengths = Counter(stem for stem, _ in counts)
        merged = {stem for (stem, _), count in counts.items() if count > 1}
        for name, (stem, number) in split.items():
            if lengths[stem] >= _LEAST_SERIES and stem not in merged:
                found[name] = stem, number
    return found


def _split(
    names: Iterable[str], ending: re.Pattern[str], needs_mark: bool
) -> dict[str, tuple[str, str]]:
    """Each name without its number, and that number."""
    split = {}
    for name in names:
        match = ending.search(name, max(len(name) - 60, 1))
        if match and not (needs_mark and match[0][0].isdigit() and match.end() == len(name)):
            stem = name[: match.start()] + name[match.end() :]
            split[name] = stem, plain_digits(match[match.lastindex or 1])
    return split
