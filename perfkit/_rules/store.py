"""Rules on disk: one JSON file for each processor, thread count and set of library versions.

The rules of users' functions have one more, since perfkit's thread count means nothing to them.
"""

import hashlib
import json
import math
import os
import re
import reprlib
import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from perfkit._machine.facts import this_machine
from perfkit._machine.files import data_directory, once_free, write_atomically
from perfkit._machine.strict_json import parse_json
from perfkit._rules.rule import FEATURES, Choice, Rule

Key = tuple[str, str]  # an operation and a dtype, or a function and the digest of its source

FORMAT, VERSION = "perfkit-rules", 2
MAX_BYTES = 16 << 20
_LIBRARIES = ("numba", "numexpr", "numpy", "scipy")
_LOCK_TIMEOUT_S = 30
_DEEPEST = 20
_OPERATION, _FUNCTION = ("operation", "dtype"), ("function", "digest")
_KINDS: dict[type, str] = {str: "text", list: "a list", dict: "an object"}


class NewerFormatError(ValueError):
    pass


def identity(of_functions: bool = False) -> dict[str, Any]:
    """What must match for stored rules to hold here. Patch releases do not count."""
    machine = this_machine()
    versions = {n: ".".join(machine.versions.get(n, "").split(".")[:2]) for n in _LIBRARIES}
    count = {"cores": machine.cores} if of_functions else {"threads": machine.threads}
    return {"cpu": machine.cpu, **count, "versions": versions}


def own_path(of_functions: bool = False) -> Path:
    machine = identity(of_functions)
    digest = hashlib.sha256(json.dumps(machine, sort_keys=True).encode()).hexdigest()[:10]
    cpu = re.sub(r"[^a-z0-9]+", "-", machine["cpu"].lower()).strip("-")[:48]
    kind = "functions" if of_functions else f"{machine['threads']}t"
    return data_directory() / "rules" / f"{cpu}-{kind}-{digest}.json"


def read(path: Path) -> tuple[dict[Key, Rule], Any]:
    """The rules in a file, and the identity of the machine that they are for."""
    with once_free(lambda: path.open("rb")) as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise ValueError(f"{path} is larger than the {MAX_BYTES >> 20} MiB that rules may take")
    try:
        document = parse_json(content)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'{path} does not hold perfkit rules: it lacks "format": "{FORMAT}"')
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise NewerFormatError(
            f"{path} is in version {version} of the rules format, and this perfkit reads up to "
            f"version {VERSION}; upgrade perfkit"
        )
    try:
        if version not in (1, VERSION) or version is True:
            raise ValueError(f"its version is {version!r}")
        rules: dict[Key, Rule] = {}
        for key, rule in map(_decode, _field(document, "rules", list)):
            if rules.setdefault(key, rule) is not rule:
                raise ValueError(f"there are two rules for {key}")
        return rules, _field(document, "machine", dict)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error!s:.500}") from None


def read_own(of_functions: bool = False) -> dict[Key, Rule]:
    """This machine's stored rules. Whatever is wrong with the file, computing goes on."""
    if not os.path.isdir(data_directory() / "rules"):  # noqa: PTH112 - never raises
        return {}
    path = own_path(of_functions)
    try:
        rules, machine = read(path)
    except FileNotFoundError:
        return {}
    except (OSError, NewerFormatError) as error:
        problem = str(error)
    except ValueError as error:
        problem = f"{error}{_set_aside(path)}"
    else:
        if machine == identity(of_functions):
            return rules
        problem = f"{path} was made for another machine{_set_aside(path)}"
    warnings.warn(
        f"{problem}. Its rules are not used; `perfkit tune` makes new ones.", stacklevel=2
    )
    return {}


def write(path: Path, rules: Mapping[Key, Rule], of_functions: bool = False) -> None:
    entries = [_encode(key, rule) for key, rule in sorted(rules.items())]
    document = {
        "format": FORMAT,
        "version": VERSION,
        "machine": identity(of_functions),
        "rules": entries,
    }
    text = json.dumps(document, indent=1, allow_nan=False)
    # Lists of plain values read better on one line. A JSON string never holds a line break.
    text = re.sub(r"\[\n[^\[\]{}]*\n *\]", lambda m: re.sub(r"\n *", " ", m[0]), text)
    write_atomically(path, text.encode() + b"\n")


def update_own(changes: Mapping[Key, Rule | None], of_functions: bool) -> Path:
    """Merge changes into this machine's file, keeping what other processes have saved."""
    from filelock import FileLock

    path = own_path(of_functions)
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock"), timeout=_LOCK_TIMEOUT_S):
        try:
            stored = read(path)[0]
        except FileNotFoundError:
            stored = {}
        except NewerFormatError:
            raise
        except ValueError:
            stored = read_own(of_functions)  # which sets the file aside, and says so
        merged = {**stored, **changes}
        write(path, {key: rule for key, rule in merged.items() if rule is not None}, of_functions)
    return path


def _set_aside(path: Path) -> str:
    aside = path.with_suffix(f".damaged-{os.urandom(3).hex()}")
    with suppress(OSError):
        once_free(lambda: path.rename(aside))
        return f"; it is now {aside.name}"
    return ""


def _encode(key: Key, rule: Rule) -> dict[str, Any]:
    return {
        **dict(zip(_OPERATION if rule.on == "work" else _FUNCTION, key, strict=True)),
        "source": rule.source,
        **encode_branch(rule),
        "wake": "never" if rule.wake == math.inf else rule.wake,
        "evidence": dict(rule.evidence),
    }


def encode_branch(to: Rule | Choice) -> Any:
    if isinstance(to, Choice):
        return {"name": to.name, "params": dict(to.params)} if to.params else to.name
    steps = [[None if start == -math.inf else start, encode_branch(b)] for start, b in to.branches]
    return {"steps": steps} if to.on == "work" else {"on": to.on, "steps": steps}


def _decode_steps(holder: dict[str, Any]) -> list[Any]:
    """What is no step is left for `Rule` to refuse."""
    steps = list(_field(holder, "steps", list))
    for place, step in enumerate(steps):
        if isinstance(step, list) and len(step) == 2:
            start, to = step
            if isinstance(to, dict) and "on" in to:
                to = Rule(_decode_steps(to), on=_on(to))
            elif isinstance(to, dict):
                params = {name: _frozen(v) for name, v in _field(to, "params", dict).items()}
                to = Choice(_field(to, "name", str), params)
            steps[place] = (
                -math.inf if start is None and not place and "on" in holder else start,
                to,
            )
    return steps


def _on(holder: dict[str, Any]) -> str:
    if (on := _field(holder, "on", str)) not in FEATURES[1:]:
        raise ValueError(f"the field 'on' holds {on!r:.40}, not one of {FEATURES[1:]}")
    return str(on)


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        raise TypeError(f"a parameter holds {reprlib.repr(value)}")
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _decode(entry: Any) -> tuple[Key, Rule]:
    if not isinstance(entry, dict):
        raise TypeError(f"a rule must be an object, got {entry!r:.40}")
    first, second = _FUNCTION if "function" in entry else _OPERATION
    key = _field(entry, first, str), _field(entry, second, str)
    try:
        source = _field(entry, "source", str)
        if source not in ("tuned", "set"):
            raise ValueError(f"the source is {source!r}, not 'tuned' or 'set'")
        evidence = _field(entry, "evidence", dict) if "evidence" in entry else {}
        _check_plain(evidence, "evidence")
        _check_plain(_field(entry, "steps", list), "list of steps")
        on = _on(entry) if "function" in entry else "work"
        wake = math.inf if entry.get("wake") == "never" else entry.get("wake")
        return key, Rule(_decode_steps(entry), source, wake, evidence, on)
    except (TypeError, ValueError) as error:
        raise ValueError(f"in the rule for {key}, {error}") from None


def _field(holder: dict[str, Any], name: str, kind: type) -> Any:
    if name not in holder:
        raise ValueError(f"the field {name!r} is missing")
    if not isinstance(holder[name], kind):
        raise TypeError(
            f"the field {name!r} holds {reprlib.repr(holder[name])}, not {_KINDS[kind]}"
        )
    return holder[name]


def _check_plain(value: Any, name: str, depth: int = 0) -> None:
    """Either fault would make every later save fail."""
    if depth > _DEEPEST:
        raise ValueError(f"the {name} is nested more than {_DEEPEST} deep")
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"the {name} holds {value}; write null for what is unknown")
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            _check_plain(part, name, depth + 1)
