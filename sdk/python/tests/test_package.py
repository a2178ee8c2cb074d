import ast
import json
import subprocess
import sys
from importlib import resources

import pytest
from support import REPO

from glac import _operations


@pytest.mark.parametrize("client", ["_async", "_sync"])
def test_the_client_calls_every_operation_of_the_api(client):
    called = set()
    for module in (resources.files("glac") / client).iterdir():
        if module.name.endswith(".py"):
            called |= operations_called(module)
    called |= operations_called(resources.files("glac") / "_cursors.py")

    paths = json.loads((REPO / "docs" / "openapi.json").read_bytes())["paths"]
    assert called == {(method.upper(), path) for path in paths for method in paths[path]}


def operations_called(module):
    called = set()
    for node in ast.walk(ast.parse(module.read_bytes())):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name("op"), attr=name)):
                operation = getattr(_operations, name)
                called.add((operation.method, operation.template))
    return called


def test_the_package_says_that_it_is_typed():
    assert (resources.files("glac") / "py.typed").is_file()


def test_a_short_program_imports_no_more_than_it_needs_and_leaves_no_warning():
    program = """
import sys
from glac import Glac
assert "asyncio" not in sys.modules
with Glac().sandboxes.create() as sbx:
    print(sbx.run(["echo", "42"]).stdout, end="")
assert "websockets" not in sys.modules
"""
    command = [sys.executable, "-W", "error", "-c", program]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("42\n", "")
