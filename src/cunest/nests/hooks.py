"""What nests and views need of the layers above them. `cunest/__init__.py` fills these in."""

from collections.abc import Callable
from typing import Any

from_arrow: Callable[..., Any]
to_arrow: Callable[..., Any]
flatten: Callable[..., Any]
reduce: Callable[..., tuple[Any, ...]]
