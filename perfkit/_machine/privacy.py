"""Text that may be published: it names no home folder and no host."""

import os
import platform
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_PATH_START = r"(?:(?<![\w.~>-])|(?<=-[A-Za-z]))"  # also after a compiler's -I
# A result may come from another machine, whose home folders are known only by their usual places.
_USUAL_HOMES = re.compile(
    _PATH_START + r"(?:/root|/(?:home|Users)/[\w.@-]+|[A-Za-z]:[\\/]+Users[\\/]+[\w. @-]+)(?=[\\/])"
)
# Hosts that are known only from the text: that of `combine`, and of rules that 0.1 stored.
_LISTED_HOSTS = re.compile(
    r"(?<=combined differ in host) \(([^()]*)\)|(?<=^Tuned on \d{4}-\d\d-\d\d, on) ([^,]*),"
)


def without_home(text: str) -> str:
    own = _own_home(os.path.expanduser("~"))  # noqa: PTH111 (Path raises if there is none)
    return own.sub("~", text)


def anonymous(text: str, hosts: Iterable[str] = (), labels: Iterable[str] = ()) -> str:
    """For text that quotes others, such as an exception. This machine's name goes too.

    A host may be called "gpu", so a word that is also in the kernels' `labels` stays.
    """
    hosts, kept = {platform.node(), *hosts, *listed_hosts([text])} - {""}, " ".join(labels)
    word, text = _words_for(list(hosts)), without_home(_LISTED_HOSTS.sub("", text))
    if hosts != {platform.node()}:
        text = _USUAL_HOMES.sub("<home>", text)
    return word.sub(lambda found: found[0] if names_host(kept, found[0]) else "<host>", text)


def listed_hosts(texts: Iterable[str]) -> list[str]:
    lists = ("".join(found) for text in texts for found in _LISTED_HOSTS.findall(text))
    return [host for each in lists for host in each.split(", ")]


def names_host(text: str, host: str) -> bool:
    return text == host != "" or bool(_words_for([host]).search(text))


def _words_for(hosts: list[str]) -> re.Pattern[str]:
    names = {name for host in hosts for name in (host, host.partition(".")[0])}
    # A name such as "1" or "a" tells nothing, and would take numbers and words with it.
    names = {form for n in names if n[1:] and not n.isdigit() for form in (n, n.lower())}
    any_name = "|".join(map(re.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<![^\W_])(?:{any_name})(?![^\W_])")


@cache
def _own_home(home: str) -> re.Pattern[str]:
    """As given, through its links, and with the doubled backslashes of an error message."""
    paths = [path for path in (Path(home), Path(os.path.realpath(home))) if path.name]
    forms = (r"[\\/]+".join(map(re.escape, re.split(r"[\\/]", str(path)))) for path in paths)
    return re.compile(rf"{_PATH_START}(?:{'|'.join(forms) or '(?!)'})(?![\w-]|\.\w)")
