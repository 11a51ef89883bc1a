"""What `diff` ran on each side."""

from collections.abc import Mapping
from dataclasses import dataclass

from perfkit._results.wording.units import some_of

_MOST_NAMED = 4


@dataclass(frozen=True)
class Side:
    """One of the two versions.

    Attributes:
        name: "before" or "after".
        revision: As it was given. None is the working tree, or a comparison without git.
        commit: The full hash; for the working tree, that of HEAD. Empty without git.
        has_changes: Whether the working tree differs from that commit.
        python: The path of the interpreter.
        versions: Of Python and of the imported packages, where the two sides differ.
        imported: Where the code under test came from, by package. With git, the paths are
            relative to this side's checkout.
    """

    name: str
    revision: str | None
    commit: str
    has_changes: bool
    python: str
    versions: Mapping[str, str]
    imported: Mapping[str, str]

    def __str__(self) -> str:
        parts = []
        if self.commit:
            state = f"{self.commit[:9]}{' with changes' if self.has_changes else ''}"
            parts.append(f"{self.revision or 'the working tree'} ({state})")
        parts += [self.python, ", ".join(map(" ".join, self.versions.items()))]
        if paths := list(self.imported.values()):
            source = " from its checkout" if self.commit else ""
            parts.append(f"imported {some_of(paths, _MOST_NAMED)}{source}")
        return f"{self.name.capitalize()}: {'; '.join(filter(None, parts))}."
