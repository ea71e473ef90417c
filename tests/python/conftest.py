"""Runs scripts that import the built package."""

import sys
import textwrap

import pytest
from harness import BUILD


@pytest.fixture
def sh(sh):
    sh.env |= {
        "PYTHONPATH": str(BUILD / "python"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "CUDA_VISIBLE_DEVICES": "",
    }
    return sh


@pytest.fixture
def script(sh):
    """The command that runs some code, which has `raises` to check an error's class and message."""
    start = """
        import contextlib, os, rankrun
        @contextlib.contextmanager
        def raises(kind, words=""):
            try:
                yield
            except kind as error:
                assert words in str(error), error
            else:
                raise AssertionError(f"no {kind}")
    """

    def command(code):
        (sh.folder / "script.py").write_text(textwrap.dedent(start) + textwrap.dedent(code))
        return [sys.executable, "-u", "script.py"]

    return command
