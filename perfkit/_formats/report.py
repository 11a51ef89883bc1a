"""A result as a picture, or as one HTML page that needs no other file and runs no script."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from perfkit._machine.facts import Machine, with_versions
from perfkit._machine.text import html_text
from perfkit._plots import cases as case_plots
from perfkit._plots import maps
from perfkit._plots.listing import listing
from perfkit._plots.render import render
from perfkit._plots.series import why_not
from perfkit._plots.stack import Stack
from perfkit._results import Result
from perfkit._results.cases import Cases
from perfkit._results.explaining.analysis import analyse
from perfkit._results.explaining.cliffs import described
from perfkit._results.map import Map
from perfkit._results.profiles import wording
from perfkit._results.profiles.profile import Profile
from perfkit._results.wording.answer import folded, words
from perfkit._results.wording.sharing import shared_warnings
from perfkit._results.wording.units import format_bytes, format_size, join_words

_MOST_NAMED = 4  # kernels in the question
_PROFILE_WIDTH = 900  # pixels
_SHOWS_CAUSE = {"page faults": "faults", "threads": "cores"}

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1f2328; background: #fff;
       max-width: 64em; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.6em; overflow-wrap: anywhere; }
h2 { font-size: 1.15em; margin-top: 1.8em; }
section { overflow-x: auto; }
summary { cursor: pointer; margin: 0.4em 0; }
.facts { color: #57606a; }
img { display: block; max-width: 100%; zoom: 0.64; margin-bottom: 1em; }
table { border-collapse: collapse; font-size: 0.9em; font-variant-numeric: tabular-nums; }
th, td { padding: 0.25em 1.2em 0.25em 0; border-bottom: 1px solid #d8dee4; text-align: left; }
"""


def picture(result: Result | Map | Cases, format: str, **options: Any) -> bytes:
    if isinstance(result, Map):
        return maps.render(result, format, **options)
    if isinstance(result, Cases):
        return case_plots.render(result, format, **options)
    return render(result, format, **options)


def report(
    found: Result | Map | Cases, relative_to: str | int | None = None, **options: Any
) -> str:
    """The page. `relative_to` is the baseline of the tables and of the ratio plot."""
    title = options.pop("title", None) or found.title
    parts = {name: each._with_roofs(measure=False) for name, each in _parts(found).items()}
    results = list(parts.values())
    if isinstance(found, Map):
        plots = _image(picture(found, "png", **options), "Map of the fastest kernel")
    else:
        plots = _plots(found, results, relative_to, options)
    machine = found.machine if isinstance(found, Map) else results[0].machine
    machine = with_versions(machine, (each.machine for each in results))
    answer = found._answer._replace(warnings=shared_warnings(found, machine))
    causes = "" if isinstance(found, Map) else _causes(parts)
    sections = {
        "Answer": answer.open_html() + _facts(machine, results),
        "Plots": plots,
        "Details": folded(answer.fold_title.replace("Details", "Findings"), answer.folded_html())
        + (causes and folded("Cliffs and their causes", causes))
        + _details(parts, relative_to)
        + folded("The machine", _machine(machine, results)),
    }
    return _page(title, _question(found, results), sections)


def profile_file(found: Profile, format: str) -> bytes | str:
    """A picture, or as "html" the page."""
    if not found.lines:
        raise ValueError("no line was traced, so there is nothing to draw")
    if format != "html":
        return Stack(found, _PROFILE_WIDTH).file(format)
    result, last = found.result, found.n_range[-1].item()
    answer = found._answer._replace(warnings=shared_warnings(result, result.machine))
    sections = {
        "Answer": answer.open_html() + answer.folded_html() + _facts(result.machine, [result]),
        "Plot": _image(Stack(found, _PROFILE_WIDTH).file("png"), "Each line's share of the time"),
        f"Source, at size {format_size(last)}": listing(found, last),
        "Lines": wording.table(found)._repr_html_(),
    }
    return _page(result.title, f"Which line of {result.labels[0]} will hurt?", sections)


def _parts(found: Result | Map | Cases) -> Mapping[str, Result]:
    if isinstance(found, Map):
        ys = found.y_range.tolist()
        show = format_size if len(set(map(format_size, ys))) == len(ys) else repr
        names = (f"{found.ylabel} = {show(y)}" for y in ys)
        return dict(zip(names, found.slices, strict=True))
    return found if isinstance(found, Cases) else {"": found}


def _question(found: Result | Map | Cases, results: Sequence[Result]) -> str:
    def span(name: str, values: Iterable[float]) -> str:
        low, high = (format_size(end(values)) for end in (min, max))
        return f"{name or 'size'} {f'from {low} to {high}' if low != high else low}"

    labels = [f"'{label}'" for label in found.labels]
    among = join_words(labels) if len(labels) <= _MOST_NAMED else f"these {len(labels)} kernels"
    question = f"Which of {among} is fastest" if labels[1:] else f"How long does {among} take"
    sizes = {size for result in results for size in result.n_range.tolist()}
    xlabel = found.xlabel if isinstance(found, Map) else results[0].xlabel
    where = [span(xlabel, sizes)] if len(sizes) > 1 or xlabel else []
    if isinstance(found, Map):
        where.append(span(found.ylabel, found.y_range.tolist()))
    if where:
        question += f", for {join_words(where)}"
    if isinstance(found, Cases):
        question += ", and does that depend on the kind of input"
    return f"{question}?"


def _facts(machine: Machine, results: Sequence[Result]) -> str:
    starts = {p.started for result in results for p in result.processes if p.started is not None}
    days = sorted({f"{datetime.fromtimestamp(t, UTC):%Y-%m-%d}" for t in starts if 0 < t < 2**37})
    when = "The date was not recorded."
    if days:
        when = f"Measured {f'from {days[0]} to {days[-1]}' if days[1:] else f'on {days[0]}'} (UTC)."
    return f'<p class="facts">Machine: {html_text(str(machine))}. {when}</p>'


def _plots(
    found: Result | Cases,
    results: Sequence[Result],
    relative_to: str | int | None,
    options: dict[str, Any],
) -> str:
    """Times, and the views that show the causes which were found. The others are folded."""

    def image(view: str, **keywords: Any) -> str:
        png = picture(found, "png", view=view, title="", **options, **keywords)
        return _image(png, f"Plot of {view}")

    if "view" in options:
        return image(options.pop("view"), relative_to=relative_to)
    rate, first = options.pop("rate", None), results[0]
    causes = {cliff.cause for result in results for cliff in result.cliffs()}
    shown = [image("time")]
    if len(first.labels) > 1 and len(first.n_range) > 1:
        shown.append(image("ratio", relative_to=relative_to))
    if causes:
        shown.append(image("per-element"))
    more = {view: image(view) for cause, view in _SHOWS_CAUSE.items() if cause in causes}
    if first.flops is not None or first.bytes is not None:
        more["throughput"] = image("throughput", rate=rate)
    for view in ("roofline", "memory") if all(each.roofs for each in results) else ("memory",):
        if not any(why_not(each, view) for each in results):
            more[view] = image(view)
    return "".join(shown + [folded(f"Plot of {view}", png) for view, png in more.items()])


def _causes(parts: Mapping[str, Result]) -> str:
    if all(len(each.n_range) < 3 for each in parts.values()):
        return ""
    cliffs = [
        f"For '{name}': {text}" if name else text
        for name, each in parts.items()
        for text in described(each.cliffs(), each.crossovers())
    ]
    return words(cliffs or ["No kernel's cost was seen to jump at any size."])


def _details(parts: Mapping[str, Result], relative_to: str | int | None) -> str:
    folds = []
    for name, each in parts.items():
        analysis, table = analyse(each)._repr_html_(), each.table(relative_to)._repr_html_()
        if name:
            folds.append(folded(name, words([each._findings]) + analysis + table))
        else:
            folds += [folded("Overhead, growth and limits", analysis), folded("Timings", table)]
    return "".join(folds)


def _image(png: bytes, description: str) -> str:
    data = base64.b64encode(png).decode("ascii")
    return f'<img alt="{html_text(description)}" src="data:image/png;base64,{data}">'


def _machine(machine: Machine, results: Sequence[Result]) -> str:
    facts = [
        ("processor", machine.cpu),
        ("cores", machine.cores),
        ("caches", ", ".join(map(format_bytes, machine.caches))),
        ("threads", machine.threads),
        ("system", machine.system),
        *machine.versions.items(),
    ]
    rows = [f"<tr><th>{html_text(k)}</th><td>{html_text(str(v))}</td></tr>" for k, v in facts if v]
    roofs = results[0].roofs._repr_html_() if results[0].roofs else ""
    return (f"<table>{''.join(rows)}</table>" if rows else "<p>Unknown.</p>") + roofs


def _page(title: str, question: str, sections: dict[str, str]) -> str:
    heading = html_text(title or question)
    parts = [words([question])] if title else []
    parts += [
        f"<section><h2>{name}</h2>{part}</section>" for name, part in sections.items() if part
    ]
    body = "\n".join(parts)
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{heading}</title>\n<style>{_STYLE}</style>\n</head>\n"
        f"<body>\n<h1>{heading}</h1>\n{body}\n</body>\n</html>\n"
    )
