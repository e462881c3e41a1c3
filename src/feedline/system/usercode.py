"""Finding the user's own code from a `"module:name"` reference."""

import importlib
import inspect
import sys
from pathlib import Path
from typing import Any

from feedline.errors import FeedlineError


def is_reference(name: str) -> bool:
    """Whether `name` points at the user's code and not at something built in."""
    return ":" in name and not name.startswith(("hf-hub:", "hf_hub:", "local-dir:"))


def resolve(reference: str, folder: Path | None = None) -> Any:
    """Import `module:name`, looking in `folder` (the plan's) and the working directory too."""
    module_name, _, name = reference.partition(":")
    parts = [*module_name.split("."), *name.split(".")]
    if module_name.endswith(".py") or not all(part.isidentifier() for part in parts):
        raise FeedlineError(f'"{reference}" must look like "my_module:name", without ".py".')
    for place in () if module_name.startswith("feedline.") else (Path.cwd(), folder):
        if place is not None and str(place) not in sys.path:
            sys.path.insert(0, str(place))
    try:
        found = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise FeedlineError(
            f'"{reference}" needs the module {error.name}, which was not found; '
            "put it beside the plan or install it."
        ) from error
    try:
        for part in name.split("."):
            found = getattr(found, part)
    except AttributeError as error:
        raise FeedlineError(f'"{reference}": {module_name} has no "{name}".') from error
    return found


def require_callable(function: Any, reference: str, how: str, /, *args: Any, **named: Any) -> None:
    """Check the call beforehand, so that a `TypeError` from inside it keeps its traceback."""
    try:
        inspect.signature(function).bind(*args, **named)
    except TypeError as error:
        raise FeedlineError(f'"{reference}" cannot be called {how}: {error}.') from None
    except ValueError:  # compiled code may have no signature
        pass
