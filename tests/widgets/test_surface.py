"""Every public name of a widget is a promise, so the manual lists each."""

import re
from pathlib import Path

import pytest

import perfkit as pk

PAGE = Path(__file__).parents[2] / "docs/widgets.md"


@pytest.mark.parametrize(
    ("make", "name"),
    [(pk.tuner, "tuner"), (lambda: pk.explore(pk.Result(["a"], [1], [[1]])), "explorer")],
    ids=["tuner", "explorer"],
)
def test_the_public_names_are_those_that_the_docs_list(make, name):
    section = PAGE.read_text(encoding="utf-8").partition(f"## The {name}")[2]
    sentence = re.search(r"In\s+code,[^.]+", section)[0]
    public = {name for name in dir(make()) if not name.startswith("_")}
    assert public == set(re.findall(r"`(\w+)", sentence))
