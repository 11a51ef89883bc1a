import re
from pathlib import Path

from perfkit._results import Result


def test_the_examples_run():
    page = (Path(__file__).parents[2] / "docs" / "sweeps.md").read_text(encoding="utf-8")
    examples, scope = re.findall(r"```python\n(.*?)```", page, re.DOTALL), {}
    assert examples
    for example in examples:
        exec(example, scope)
        assert isinstance(scope.pop("result"), Result)
