"""Auditing some tests once more, in a child process, where they may be run again and again."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from .findings import Finding

VARIABLE = "TOLCAL_AUDIT_CHILD"  # the file through which the two processes speak

Findings = dict[str, list[Finding]]  # by test


def tests_to_rerun() -> set[str] | None:
    """None unless this is the child."""
    path = os.environ.get(VARIABLE)
    return set(json.loads(Path(path).read_text())) if path else None


def hand_back(findings: Findings) -> None:
    plain = {test: [vars(finding) for finding in found] for test, found in findings.items()}
    Path(os.environ[VARIABLE]).write_text(json.dumps(plain))


def _own_files(config: pytest.Config, folder: Path) -> list[str]:
    """Flags that keep the child off the files of this run."""
    flags = [f"--basetemp={folder / 'tests'}"]
    if config.pluginmanager.has_plugin("cacheprovider"):
        flags += ["-o", f"cache_dir={folder / 'cache'}"]
    if getattr(config.option, "xmlpath", None):
        flags.append(f"--junit-xml={folder / 'junit.xml'}")
    return flags + ["-n0"] * hasattr(config.option, "numprocesses")


def audit_in_a_child(config: pytest.Config, tests: list[str]) -> Findings:
    """Raises RuntimeError if the child does not get to the end."""
    with tempfile.TemporaryDirectory() as name:
        exchange = Path(name, "exchange.json")
        exchange.write_text(json.dumps(tests))
        arguments = [*config.invocation_params.args, *_own_files(config, Path(name))]
        done = subprocess.run(
            [sys.executable, "-m", "pytest", *map(str, arguments)],
            cwd=config.invocation_params.dir,
            env={**os.environ, VARIABLE: str(exchange)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        found = json.loads(exchange.read_text())
    if not isinstance(found, dict):
        raise RuntimeError(f"its pytest ended with status {done.returncode}")
    return {test: [Finding(**fields) for fields in each] for test, each in found.items()}
