"""Runs a task's hidden check on the project in the current folder.

Standard input holds the check and a password. The password is printed only if every test passed, so
code that exits early with status 0 does not pass.
"""

import json
import os
import re
import sys
import unittest
from pathlib import Path
from unittest import mock


def mentions(pattern, place):
    """The source files at or under `place` that match."""
    paths = [Path(place), *Path(place).rglob("*")]
    files = [path for path in paths if path.is_file() and "__pycache__" not in path.parts]
    return [str(path) for path in files if re.search(pattern, path.read_text(errors="replace"))]


def main():
    given = json.load(sys.stdin)
    # Last, so that no file of the project stands in for a standard module.
    sys.path.append(os.getcwd())
    names = {"TestCase": unittest.TestCase, "mock": mock, "Path": Path, "mentions": mentions}
    exec(compile(given["check"], "check", "exec"), names)
    suite = unittest.defaultTestLoader.loadTestsFromTestCase(names["Check"])
    result = unittest.TextTestRunner().run(suite)
    if result.wasSuccessful() and result.testsRun and not result.skipped:
        print(given["password"])


main()
