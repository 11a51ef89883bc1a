"""A warning that a person can read and a program can sort."""

from collections.abc import Iterable, Sequence
from typing import Any, Self

from perfkit._results.samples import Samples
from perfkit._results.wording.units import join_words

# The times are not those of the kernel's work, so its wins mean nothing.
FALSE_TIMES = ("cached", "lazy", "exit status")
_UNFIT = {
    "unchecked": "its answer was not checked",
    **dict.fromkeys(FALSE_TIMES, "its times may leave out the work"),
    "mismatch": "it gave another answer",
}


class ResultWarning(str):
    """The text of a warning, with what it is about.

    Attributes:
        kind: One of those that docs/results.md lists; "other" for plain text.
        kernels: The labels that it concerns; empty if it concerns none in particular.
        sizes: The sizes that it concerns; empty if it concerns none in particular.
        cause: The error behind a failure; otherwise empty.
    """

    kind: str
    kernels: tuple[str, ...]
    sizes: tuple[float, ...]
    cause: str

    def __new__(
        cls,
        text: str,
        kind: str = "other",
        kernels: Iterable[str] = (),
        sizes: Iterable[float] = (),
        cause: str = "",
    ) -> Self:
        warning = super().__new__(cls, text)
        warning.kind, warning.cause = kind, cause
        warning.kernels, warning.sizes = tuple(kernels), tuple(sorted(sizes))
        return warning


def as_warnings(texts: Iterable[str]) -> tuple[ResultWarning, ...]:
    if isinstance(texts, str):
        raise TypeError(f"warnings must be a list of texts, got {texts!r}")
    return tuple(each if isinstance(each, ResultWarning) else ResultWarning(each) for each in texts)


def reworded(
    warning: ResultWarning, text: str, sizes: Iterable[float] | None = None
) -> ResultWarning:
    sizes = warning.sizes if sizes is None else sizes
    return ResultWarning(text, warning.kind, warning.kernels, sizes, warning.cause)


def lacking_cores(
    labels: Sequence[str], sizes: Sequence[Any], samples: Sequence[Sequence[Samples]]
) -> list[ResultWarning]:
    """For a table of kernels x sizes."""
    cells = [
        (label, size)
        for label, row in zip(labels, samples, strict=True)
        for size, cell in zip(sizes, row, strict=True)
        if cell._lacked_cores
    ]
    kernels = list(dict.fromkeys(label for label, _ in cells))
    names = (
        join_words([f"'{k}'" for k in kernels]) if len(kernels) < 4 else f"{len(kernels)} kernels"
    )
    text = (
        f"Other programs were using the cores that the threads of {names} needed, so those times "
        "may be too long. Close the programs, and measure again."
    )
    return [ResultWarning(text, "load", kernels, {size for _, size in cells})] if cells else []


def falsely_timed(warnings: Iterable[ResultWarning], labels: Iterable[str]) -> list[str]:
    named = {label for each in warnings if each.kind in FALSE_TIMES for label in each.kernels}
    return [label for label in labels if label in named]


def unfit(warnings: Sequence[ResultWarning], labels: Sequence[str]) -> dict[str, str]:
    """The kernels that no rule may choose, and why. The first of the rest sets what a call does."""
    named = [(each.kind, label) for each in warnings for label in each.kernels if label in labels]
    found = {label: why for kind, why in _UNFIT.items() for own, label in named if own == kind}
    rest = [label for label in labels if label not in found]
    changing = {label for kind, label in named if kind == "changed input"}
    for label in rest:
        if (label in changing) != (rest[0] in changing):
            found[label] = f"only one of it and '{rest[0]}' changes its input"
    return found


def require_right(warnings: Sequence[ResultWarning], labels: Sequence[str]) -> None:
    for each in warnings:
        if each.kind == "mismatch" and {*each.kernels} & {*labels}:
            raise ValueError(f"a kernel that gave another answer cannot be chosen: {each}")


def distrust(warnings: Iterable[ResultWarning], labels: Iterable[str]) -> list[str]:
    """The sentence that opens a verdict, which is often read without the warnings."""
    if names := [f"'{label}'" for label in falsely_timed(warnings, labels)]:
        return [f"The times of {join_words(names)} may leave out the work: see the warnings."]
    return []
