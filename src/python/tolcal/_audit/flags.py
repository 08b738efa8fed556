"""The audit's flags and options. A bad one is refused at once, and not after the suite has run."""

import os
from pathlib import Path

import pytest

from .baseline import Baseline

FILTERS = {"keyword": "-k", "markexpr": "-m", "deselect": "--deselect", "lf": "--lf"}
FILTERS |= {"ignore": "--ignore", "ignore_glob": "--ignore-glob"}


def _output_path(config: pytest.Config, flag: str, name: str, what: str) -> Path:
    path = config.invocation_params.dir / os.path.expanduser(name)
    if path.is_dir() or path.suffix == ".py":
        raise pytest.UsageError(f"{flag}= takes a file for {what}, and not {name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise pytest.UsageError(f"{flag} cannot write {name}: {error}") from None
    return path


def _whole_number(config: pytest.Config, name: str, what: str) -> int:
    text = str(config.getini(name))
    if not text.isdecimal() or not int(text):
        raise pytest.UsageError(f"{name} is {text!r}; it must be {what}")
    return int(text)


def _baseline(config: pytest.Config, is_updated: bool) -> Baseline | None:
    name = config.getoption("tolcal_baseline")
    if not name and is_updated:
        raise pytest.UsageError("--tolcal-baseline-update needs --tolcal-baseline=FILE")
    if not name:
        return None
    path = config.invocation_params.dir / os.path.expanduser(name)
    try:
        if is_updated:
            _output_path(config, "--tolcal-baseline", name, "JSON")
        return Baseline(path, must_exist=not is_updated)
    except FileNotFoundError:
        raise pytest.UsageError(f"there is no {name}; --tolcal-baseline-update makes it") from None
    except (OSError, ValueError) as error:
        raise pytest.UsageError(f"{name} cannot be read as a baseline: {error}") from None


class Flags:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        names = filter(None, config.getoption("tolcal_audit") or ())
        self.paths = [_output_path(config, "--tolcal-audit", n, "JSON or a page") for n in names]
        patch = config.getoption("tolcal_patch")
        self.patch = _output_path(config, "--tolcal-patch", patch, "a patch") if patch else None
        self.updates: bool = config.getoption("tolcal_baseline_update")
        self.baseline = _baseline(config, self.updates)
        self.fails: bool = config.getoption("tolcal_audit_fail")
        self.reruns: bool = config.getoption("tolcal_audit_reruns")
        self.helpers: list[str] = config.getini("tolcal_audit_helpers")
        self.memory = _whole_number(config, "tolcal_audit_memory", "a whole number of MiB") << 20
        self.sample_size = None
        if config.getini("tolcal_audit_sample") != "all":
            self.sample_size = _whole_number(
                config, "tolcal_audit_sample", 'a whole number, or "all"'
            )
        if self.patch and not self.baseline:  # its tolerances must hold for every case
            self.sample_size = None

    @property
    def selection(self) -> str:
        """The flags that leave some cases out."""
        given = ((flag, getattr(self.config.option, name, None)) for name, flag in FILTERS.items())
        return " ".join(f"{flag} {value}" for flag, value in given if value)

    def runs_whole(self, function: str) -> bool:
        """Whether this run has as many of that test function's cases as the baseline's had."""
        assert self.baseline
        if self.selection not in ("", self.baseline.selection):
            return False
        path, _, inner = function.partition("::")
        for argument in self.config.args:
            given, _, part = argument.partition("::")
            folder = (self.config.invocation_params.dir / given).resolve()
            is_inside = (self.config.rootpath / path).resolve().is_relative_to(folder)
            if is_inside and (not part or f"{inner}::".startswith(f"{part}::")):
                return True
        return False
