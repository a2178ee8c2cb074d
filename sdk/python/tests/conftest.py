"""Each test that uses `glac`, or a fixture made from it, runs once with each client."""

import os
from contextlib import ExitStack, closing

import pytest
from blocking import Loop
from proxy import Proxy
from support import unique

from glac import AsyncDesktop, AsyncGlac, Desktop, Glac

# Deleting a sandbox should not wait for a shell that ignores SIGTERM.
NO_GRACE = {"grace_ms": 0}


class Synchronous:
    client = Glac
    desktop = Desktop


class Asynchronous:
    def __init__(self, loop):
        self.client = lambda **settings: loop.wrap(AsyncGlac(**settings))
        self.desktop = lambda sandbox: loop.wrap(AsyncDesktop(sandbox.inner))


@pytest.fixture(scope="session")
def loop():
    with closing(Loop()) as loop:
        yield loop


@pytest.fixture(params=["sync", "async"])
def flavour(request, loop):
    return Synchronous if request.param == "sync" else Asynchronous(loop)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def connect(flavour, cleanup):
    return lambda **settings: cleanup.enter_context(flavour.client(**settings))


@pytest.fixture
def glac(connect):
    return connect()


@pytest.fixture
def create(glac, cleanup):
    """Makes a sandbox of the test's own."""
    return lambda **fields: cleanup.enter_context(glac.sandboxes.create(stop=NO_GRACE, **fields))


@pytest.fixture(scope="session")
def share():
    """Makes a sandbox for many tests, and gives its id."""
    with Glac() as glac, ExitStack() as stack:

        def share(**fields):
            fields = {"stop": NO_GRACE, "sleep_after_seconds": None, **fields}
            return stack.enter_context(glac.sandboxes.create(**fields)).wait().id

        yield share


@pytest.fixture(scope="session")
def shared(share):
    return share()


@pytest.fixture
def sbx(glac, shared):
    return glac.sandboxes.handle(shared)


@pytest.fixture
def path():
    """A path in the guest that nothing has used."""
    return f"/tmp/{unique()}"


@pytest.fixture
def proxy():
    with closing(Proxy(os.environ["GLAC_API_URL"])) as proxy:
        yield proxy
        assert not proxy.unused, "a fault was never met"


@pytest.fixture
def flaky(connect, proxy):
    """A client that goes through `proxy`."""
    return connect(url=proxy.url)


@pytest.fixture
def flaky_sbx(flaky, shared):
    return flaky.sandboxes.handle(shared)
