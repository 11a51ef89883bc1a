"""The commits of a range, as chains of first parents."""

from collections.abc import Iterator
from pathlib import Path

from perfkit._diff import checkouts

MOST_COMMITS = 10_000


class Commits:
    """Those that `new` has and `old` has not. `parents` holds them, the oldest first.

    The first of the `chains` is the main line, and the others are branches that were merged. Each
    begins with the commit that it grew from.
    """

    def __init__(self, parents: dict[str, list[str]], subjects: dict[str, str], old: str) -> None:
        self.parents, self.subjects, self.old, self.new = parents, subjects, old, [*parents][-1]
        self.chains: list[list[str]] = []
        self._descendants: dict[str, set[str]] = {}
        tips, placed = [self.new], set[str]()
        for tip in tips:  # which grows
            chain, commit = [], [tip]
            while commit and commit[0] in parents and commit[0] not in placed:
                chain.append(commit[0])
                placed.add(commit[0])
                tips += parents[commit[0]][1:]
                commit = parents[commit[0]][:1]
            self.chains += [[*commit, *reversed(chain)]] if chain else []

    def brought_by(self, earlier: str, later: str) -> set[str]:
        """Those that `later` has and `earlier` has not."""
        return set(self._ancestors(later)) - set(self._ancestors(earlier))

    def containing(self, commit: str) -> set[str]:
        """It and its descendants."""
        if commit not in self._descendants:
            found = self._descendants[commit] = {commit}
            for each, own in self.parents.items():
                found.update([each] * (not found.isdisjoint(own)))
        return self._descendants[commit]

    def _ancestors(self, commit: str) -> Iterator[str]:
        waiting, seen = [commit], set[str]()
        while waiting:
            if (each := waiting.pop()) in self.parents and each not in seen:
                seen.add(each)
                waiting += self.parents[each]
                yield each


def commits_between(tree: Path, old: str, new: str) -> Commits:
    first, last = checkouts.commit_of(tree, old), checkouts.commit_of(tree, new)
    limit = f"--max-count={MOST_COMMITS + 1}"
    entries = checkouts.log(tree, "%H %P%n%s", "--topo-order", limit, f"{first}..{last}")
    if not 0 < len(entries) <= MOST_COMMITS:
        cause = f"over {MOST_COMMITS:,} commits" if entries else "no commit; name the older first"
        raise ValueError(f"{old}..{new} holds {cause}")
    parents, subjects = {}, {}
    for entry in reversed(entries):
        hashes, _, subject = entry.partition("\n")
        commit, *own = hashes.split()
        parents[commit], subjects[commit] = own, subject
    return Commits(parents, subjects, first)
