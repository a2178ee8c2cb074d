"""Gives each test E2B's classes, once as they are and once with asyncio behind a blocking face."""

import asyncio
import inspect
import os
import threading
import time
from types import SimpleNamespace

import e2b
import e2b_code_interpreter as interpreter
import pytest

for name in "API_URL", "SANDBOX_URL", "VOLUME_API_URL", "DOMAIN":
    assert os.environ["GLAC_API_URL"].endswith(os.environ[f"E2B_{name}"])

SLOWNESS = int(os.environ.get("GLAC_TEST_SLOWNESS", "1"))
e2b.connection_config.REQUEST_TIMEOUT *= SLOWNESS

LOOP = asyncio.new_event_loop()
threading.Thread(target=LOOP.run_forever, daemon=True).start()


class Blocking:
    def __init__(self, inner):
        self._inner = inner

    def __getattr__(self, name):
        return blocking(getattr(self._inner, name))

    def __call__(self, *args, **options):
        async def call():
            outcome = self._inner(*args, **options)
            return await outcome if inspect.isawaitable(outcome) else outcome

        return blocking(asyncio.run_coroutine_threadsafe(call(), LOOP).result())


def blocking(value):
    if isinstance(value, list):
        return [blocking(it) for it in value]
    kind = type(value)
    is_async = "_async" in kind.__module__ and not isinstance(value, Exception)
    return Blocking(value) if is_async or inspect.isroutine(value) else value


def pytest_configure(config):
    for name in "blocking", "newest":
        config.addinivalue_line("markers", name)


def classes(is_async):
    if is_async:
        found = map(Blocking, (e2b.AsyncSandbox, interpreter.AsyncSandbox, e2b.AsyncTemplate))
    else:
        found = e2b.Sandbox, interpreter.Sandbox, e2b.Template
    names = "Sandbox", "Interpreter", "Template"
    return SimpleNamespace(is_async=is_async, **dict(zip(names, found, strict=True)))


@pytest.fixture(scope="session", params=[pytest.param(False, marks=pytest.mark.blocking), True])
def sdk(request):
    return classes(request.param)


@pytest.fixture(scope="session", params=[False, True])
def slow_sdk(request):
    """The same, for tests that are left out of a quick run."""
    return classes(request.param)


@pytest.fixture(scope="session")
def sbx(sdk):
    sandbox = sdk.Sandbox.create(envs={"OF_SANDBOX": "1"}, timeout=900 * SLOWNESS)
    yield sandbox
    sandbox.kill()


@pytest.fixture
def create(sdk):
    made = []
    yield lambda *args, **options: made.append(sdk.Sandbox.create(*args, **options)) or made[-1]
    for sandbox in made:
        sandbox.kill()


@pytest.fixture
def until():
    def until(holds):
        deadline = time.monotonic() + 60 * SLOWNESS
        while not (found := holds()):
            assert time.monotonic() < deadline
            time.sleep(0.1)
        return found

    return until
