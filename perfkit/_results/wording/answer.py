"""How a finding is laid out: the answer first, then what went wrong, and the rest folded away."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from perfkit._machine.text import html_text, one_line
from perfkit._results.warning import ResultWarning, as_warnings, reworded
from perfkit._results.wording.sheet import LITERAL, Sheet
from perfkit._results.wording.units import join_words

# How a widget or a magic spells each option of `sweep` that it has, such as "budget=".
Options = Mapping[str, str]

_OPTION = re.compile(
    r"\b(?:budget|processes|over|refine|multiple_of|fresh|sync|clock|timeout|max_time|isolate"
    r"|equality_check)=\w*(?![^(]*\))"  # within brackets, it is part of a user's label
)
_CLAUSE_END = re.compile(r"(?<=[.;]) ")
_NAME_OR_NUMBER = re.compile(r"'[^']*'|\d[\d,.]*")
# The answer allows for these, and says what to do where they leave it open.
_ABOUT_TIMING = {"noise", "load", "budget", "refinement", "changed input"}
_MOST_NAMED = 3
_LAYOUT = "margin:0.4em 0;line-height:1.45;max-width:60em;overflow-wrap:anywhere"


class Answer(NamedTuple):
    lead: str  # one or two sentences that say what to do
    details: Sequence[str] = ()
    warnings: Sequence[str] = ()
    tables: Sequence[Sheet] = ()  # among the details

    def for_options(self, options: Options | None) -> "Answer":
        """It names only these. None stands for all those of `sweep`."""
        if options is None:
            return self
        return self._replace(
            lead=spelled(self.lead, options),
            details=[spelled(each, options) for each in self.details],
            warnings=[reworded(w, spelled(w, options)) for w in as_warnings(self.warnings)],
        )

    def lines(self, body: str = "") -> list[str]:
        """`body` is the table or picture that the answer is about."""
        opening = [self.lead, *(f"Warning: {each}" for each in merged(self.warnings))]
        rest = [*map(one_line, self.details), *map(repr, self.tables)]
        return list(filter(None, [*map(one_line, opening), body, *rest]))

    def html(self, body: str = "") -> str:
        return self.open_html() + body + folded(self.fold_title, self.folded_html()) * self.has_more

    def open_html(self) -> str:
        lead = f'<p {LITERAL} style="{_LAYOUT}"><strong>{html_text(self.lead)}</strong></p>'
        shown = (each for each in merged(self.warnings) if each.kind not in _ABOUT_TIMING)
        return lead * bool(self.lead) + words([], shown)

    def folded_html(self) -> str:
        tables = (table._repr_html_() for table in self.tables)
        return words(self.details, self._folded_warnings) + "".join(tables)

    @property
    def has_more(self) -> bool:
        return bool(any(self.details) or self.tables or self._folded_warnings)

    @property
    def fold_title(self) -> str:
        count = len(self._folded_warnings)
        return "Details" + f", and {count} warning{'s' * (count > 1)}" * bool(count)

    @property
    def _folded_warnings(self) -> list[ResultWarning]:
        return [each for each in merged(self.warnings) if each.kind in _ABOUT_TIMING]


def merged(warnings: Iterable[str]) -> list[ResultWarning]:
    """One for each kind. Of those that differ only in names and numbers, the first stands."""
    kinds: dict[str, dict[str, list[ResultWarning]]] = {}
    for each in as_warnings(dict.fromkeys(warnings)):
        cure = each.partition(" Likewise ")[0].rpartition(". ")[2]  # a map has merged some already
        gist = _NAME_OR_NUMBER.sub("", each.cause or cure)
        kind = each if each.kind == "other" else each.kind  # plain texts have nothing in common
        kinds.setdefault(kind, {}).setdefault(gist, []).append(each)
    found = []
    for groups in (list(own.values()) for own in kinds.values()):
        texts = [_first_for_all(alike) for alike in groups[:_MOST_NAMED]]
        if more := sum(map(len, groups[_MOST_NAMED:])):
            texts.append(f"There are {more} more of this kind in `warnings`.")
        found.append(reworded(groups[0][0], " ".join(texts)))
    return found


def _first_for_all(alike: Sequence[ResultWarning]) -> str:
    first = alike[0]
    labels = dict.fromkeys(k for each in alike for k in each.kernels if k not in first.kernels)
    names = [f"'{label}'" for label in labels]
    if len(names) > _MOST_NAMED:
        names = [f"{len(names)} more kernels"]
    rest = f"for {join_words(names)}" if names else f"in {len(alike) - 1} more"
    rest += "" if names else " place" + "s" * (len(alike) > 2)
    return f"{first.removesuffix('.')}. Likewise {rest}." if alike[1:] else first


def spelled(text: str, options: Options) -> str:
    """Advice that needs another option is left out."""
    first, *later = _CLAUSE_END.split(text)
    kept = [first]
    for clause in later:
        if all(_spelling(each, options) for each in _OPTION.findall(clause)):
            kept.append(clause)
        elif kept[-1].endswith(";"):
            kept[-1] = kept[-1][:-1] + "."
    return _OPTION.sub(lambda found: _spelling(found[0], options) or found[0], " ".join(kept))


def _spelling(option: str, options: Options) -> str:
    name, _, value = option.partition("=")
    return options.get(option) or options.get(name, "").format(value).strip()


def words(sentences: Iterable[str], warnings: Iterable[str] = ()) -> str:
    """Text as HTML that takes its colours from the page."""
    marked = f"{_LAYOUT};border-left:3px solid #E69F00;padding-left:0.6em"
    paragraphs = [f'<p style="{_LAYOUT}">{html_text(text)}</p>' for text in sentences if text]
    paragraphs += [f'<p style="{marked}"><b>Warning:</b> {html_text(w)}</p>' for w in warnings]
    return f"<div {LITERAL}>{''.join(paragraphs)}</div>"


def folded(summary: str, content: str) -> str:
    return f"<details><summary>{html_text(summary)}</summary>{content}</details>"
