"""Fixtures for tests that drive the built program."""

import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("NPUCC_BUILD_DIR", ROOT / "build"))
PROGRAM = BUILD / "bin" / "npucc"
EXAMPLES = ROOT / "examples"
TARGETS = ["dav-2201", "dav-3510", "host"]
SANITIZED = bool(os.environ.get("NPUCC_SANITIZE"))


@pytest.fixture
def npucc(tmp_path):
    """Runs npucc in tmp_path and checks its exit status; `status=None` accepts any."""

    def run(*arguments, status=0, env=None, text=True, **options):
        result = subprocess.run(
            [PROGRAM, *map(str, arguments)],
            cwd=tmp_path,
            env={**os.environ, **(env or {})},
            capture_output=True,
            text=text,
            timeout=300,
            check=False,
            **options,
        )
        assert status in (None, result.returncode), f"{result.stdout}\n{result.stderr}"
        return result

    return run
