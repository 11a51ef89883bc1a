"""Every public name of a widget is a promise, so each has its row in the docs."""

import re
from pathlib import Path

import pytest

import perfkit as pk

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("make", "page"),
    [(pk.tuner, "widgets.md"), (lambda: pk.explore(pk.Result(["a"], [1], [[1]])), "explorer.md")],
    ids=["tuner", "explorer"],
)
def test_the_public_names_are_those_that_the_docs_list(make, page):
    text = (DOCS / page).read_text(encoding="utf-8")
    table = text.partition("| Control | In code |")[2].partition("\n\n")[0]
    in_code = " ".join(line.split("|")[2] for line in table.splitlines()[1:])
    public = {name for name in dir(make()) if not name.startswith("_")}
    assert public == set(re.findall(r"`\.(\w+)", in_code))
