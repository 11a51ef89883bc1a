"""The script that runs an audit again."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from perfkit._audit.script import Script
from perfkit._results.wording.units import join_words

_TEMPLATE = '''\
"""Measures this machine, and rewrites the files in this folder for all machines together."""

{definitions}


AUDIT = dict(
{arguments}
)


def reproduce():
    from pathlib import Path

    folder = Path(__file__).parent
    options = dict(AUDIT{weights})
    own = pk.audit(**options)
    print(own)
    if not own.result.interrupted:
        earlier = [pk.load(folder / name) for name in {files!r}]
        pk.audit(**options, results=[*earlier, own.result]).save(folder)


if __name__ == "__main__":
    reproduce()
'''
_FROM_HERE = """\
import sys

sys.path.append("")  # Install {}, or run this from the folder that holds it.

"""
_NOT_WRITTEN = ("results", "weights", "on_event", "show_progress")


def script_for(arguments: Mapping[str, Any]) -> Callable[[Sequence[str]], str]:
    """It takes the names of the data files. The code is read now, since a notebook's may change."""
    frame: Any = sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("perfkit."):
        frame = frame.f_back
    script = Script(
        frame.f_globals.get("__name__"), str(arguments.get("constant")), ("AUDIT", "reproduce")
    )
    try:
        written = {k: script.expression(v) for k, v in arguments.items() if k not in _NOT_WRITTEN}
    except (TypeError, ValueError, RecursionError) as error:
        return partial(_refuse, str(error))
    lines = "\n".join(f"    {key}={text}," for key, text in written.items())
    weights = ', weights=pk.load(folder / "calls.json")' * ("weights" in arguments)
    source = script.source()
    if needed := script.uninstalled():
        source = _FROM_HERE.format(join_words(needed)) + source
    return partial(_filled, definitions=source, arguments=lines, weights=weights)


def _filled(files: Sequence[str], **parts: str) -> str:
    return _TEMPLATE.format(files=files, **parts)


def _refuse(cause: str, _: Sequence[str]) -> str:
    raise ValueError(
        f"nothing was saved, since the script cannot be written: the code uses {cause}. Make such "
        "data inside setup, and audit again with results=audit.results, which measures nothing"
    )
