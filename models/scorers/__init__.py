"""One scorer a file. The file's name is the scorer's name in rules, and its `SCORER` is the class."""

import importlib
import pkgutil

from offkilter.models.scorer import Scorer


def scorer_names() -> list[str]:
    return sorted(module.name for module in pkgutil.iter_modules(__path__))


def scorer_type(name: str) -> type[Scorer]:
    if name not in scorer_names():
        raise ValueError(f"there is no scorer {name!r}; choose from {', '.join(scorer_names())}")
    return importlib.import_module(f"{__name__}.{name}").SCORER
