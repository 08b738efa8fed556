"""The words of `check_model`, some of which may be given for a pattern of paths."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from torch import nn

from .._arrays.trees import is_any_array, leaves
from .._binding.words import make_spec
from .._kernels.precision import make_approximation, make_precision

OWN_WORDS = "kwargs gradients precision approximation quantised pairs port".split()
CHECK_WORDS = "profile unit order acc promote_every false_alarm equal_nan strict poison".split()
DEFAULT_FALSE_ALARM = 1e-6


def _lineage(path: str) -> list[str]:
    parts = path.split(".")
    return [".".join(parts[:count]) for count in range(len(parts), -1, -1)]


@dataclass(frozen=True)
class ByPath:
    """A value for each pattern, such as "*.mlp". It also holds for the modules inside a match."""

    values: Mapping[str, Any]

    @staticmethod
    def of(given: Any) -> "ByPath":
        return ByPath(given if isinstance(given, Mapping) else {"*": given})

    def __getitem__(self, path: str) -> Any:
        """The last pattern that matches wins."""
        for pattern, value in reversed(list(self.values.items())):
            if any(fnmatchcase(each, pattern) for each in _lineage(path)):
                return value
        return None

    def require_matches(self, word: str, paths: list[str]) -> None:
        for pattern in self.values:
            if not any(fnmatchcase(path, pattern) for path in paths):
                raise ValueError(f"{word} has the pattern {pattern!r}, which matches no module")


@dataclass(frozen=True)
class Words:
    kwargs: dict[str, Any]
    gradients: bool
    precision: ByPath
    approximation: ByPath
    quantised: ByPath
    pairs: Mapping[str, str]
    port: Callable[..., Any] | None
    for_checks: dict[str, Any]

    @staticmethod
    def of(words: dict[str, Any], reference: nn.Module) -> "Words":
        """Any other word is an input of the models, if it looks like one."""
        quantised = words.pop("quantised", False)
        if not isinstance(quantised, bool):
            quantised = dict.fromkeys(
                [quantised] if isinstance(quantised, str) else quantised, True
            )
        own = Words(
            kwargs=dict(words.pop("kwargs", {})),
            gradients=bool(words.pop("gradients", False)),
            precision=ByPath.of(words.pop("precision", None)),
            approximation=ByPath.of(words.pop("approximation", None)),
            quantised=ByPath.of(quantised),
            pairs=words.pop("pairs", {}),
            port=words.pop("port", None),
            for_checks={name: words.pop(name) for name in CHECK_WORDS if name in words},
        )
        for precision in own.precision.values.values():
            make_precision(precision)
        for approximation in own.approximation.values.values():
            make_approximation(approximation)
        make_spec(
            {k: x for k, x in own.for_checks.items() if k not in ("equal_nan", "strict", "poison")}
        )
        parameters = inspect.signature(reference.forward).parameters
        for name, value in words.items():
            if name not in parameters and not any(map(is_any_array, leaves(value))):
                near = get_close_matches(name, [*OWN_WORDS, *CHECK_WORDS], 1)
                guess = f" Did you mean {near[0]}?" if near else ""
                raise TypeError(
                    f"check_model knows no word {name!r}.{guess} If it is an input of the "
                    f"models, pass kwargs={{{name!r}: ...}}."
                )
        own.kwargs.update(words)
        return own

    def require_matches(self, paths: list[str]) -> None:
        for word in "precision", "approximation", "quantised":
            getattr(self, word).require_matches(word, paths)

    def admits_other_weights(self, path: str) -> bool:
        return bool(self.quantised[path] or self.approximation[path])
