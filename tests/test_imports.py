"""import-linter keeps the layers apart. This keeps their modules from forming a large circle."""

import ast
from pathlib import Path

import numpy as np
from scipy.sparse.csgraph import connected_components

import perfkit


def imported(node):
    """Also within functions, but not for type checkers alone."""
    if isinstance(node, ast.ImportFrom):
        yield from (f"{node.module}.{each.name}" for each in node.names)
    elif not (isinstance(node, ast.If) and "TYPE_CHECKING" in ast.unparse(node.test)):
        for child in ast.iter_child_nodes(node):
            yield from imported(child)


def test_no_circle_of_imports_passes_through_the_results():
    root = Path(perfkit.__file__).parents[1]
    files = {
        ".".join(file.relative_to(root).with_suffix("").parts).removesuffix(".__init__"): file
        for file in root.glob("perfkit/**/*.py")
    }
    places, edges = {name: k for k, name in enumerate(files)}, np.zeros((len(files),) * 2)
    for name, file in files.items():
        for target in imported(ast.parse(file.read_bytes())):
            if (module := target if target in files else target.rpartition(".")[0]) in files:
                edges[places[name], places[module]] = 1
    circles = connected_components(edges, connection="strong")[1]
    inside = [name for name, k in places.items() if np.count_nonzero(circles == circles[k]) > 1]
    assert [
        name for name in inside if name.startswith(("perfkit._results", "perfkit._roofs"))
    ] == []
