"""What a lower layer needs from a higher one, as a result needs its plots and its files.

The lower layer asks for a function by its purpose. Only `perfkit/__init__.py` knows where it is.
"""

from collections.abc import Callable
from typing import Any

# Each loads its module on first use, so that the statistics load without matplotlib.
providers: dict[str, Callable[[], Callable[..., Any]]] = {}


def serve(purpose: str, /, *arguments: Any, **options: Any) -> Any:
    return providers[purpose]()(*arguments, **options)
