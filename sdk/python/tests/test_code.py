from concurrent.futures import ThreadPoolExecutor

import pytest
from proxy import CUT_AFTER, Cut, answer
from support import eventually, unique

from glac import ApiError, CommandLostError, NotFoundError


@pytest.fixture(scope="module")
def interpreter(share):
    return share(image="glac/code")


@pytest.fixture
def sbx(flaky, interpreter):
    return flaky.sandboxes.handle(interpreter)


def test_variables_last_and_an_exception_is_a_result(sbx):
    first = sbx.run_code("import sys; x = 6; print('é'); print('err', file=sys.stderr)")
    assert (first.stdout, first.stderr, first.text, first.error) == ("é\n", "err\n", None, None)
    assert sbx.run_code("x * 7").text == "42"
    assert sbx.run_code("1 / 0").error.name == "ZeroDivisionError"


def test_a_rich_result_has_each_of_its_forms(sbx):
    forms = {"text/plain": "t", "text/html": "h", "text/markdown": "m", "text/latex": "l"}
    forms |= {"image/svg+xml": "s", "image/png": "iVBORw==", "image/jpeg": "/9g="}
    forms |= {"application/json": {"a": [1]}}
    shown, main = sbx.run_code(f"display({forms}, raw=True); 1").results
    assert (shown.text, shown.html, shown.markdown, shown.latex, shown.svg) == tuple("thmls")
    assert (shown.png, shown.jpeg, shown.json) == (b"\x89PNG", b"\xff\xd8", {"a": [1]})
    assert (shown.main, main.main, main.png) == (False, True, None)


def test_a_retry_runs_code_once_and_calls_back_once(sbx, proxy):
    sbx.run_code("runs = 0")
    proxy.fail("/code", CUT_AFTER)
    assert sbx.run_code("runs += 1; runs").text == "1"

    proxy.fail("/code", CUT_AFTER, Cut(150), Cut(50), Cut(300))
    printed, shown = [], []
    code = "runs += 1\nfor n in range(6): print(n, flush=True); display(n)\nruns"
    result = sbx.run_code(code, on_stdout=printed.append, on_result=shown.append)
    assert "".join(printed) == result.stdout == "0\n1\n2\n3\n4\n5\n"
    assert [each.text for each in shown] == [*"012345", "2"]
    assert (result.results, result.text) == (shown, "2")


def test_running_code_can_be_interrupted_or_timed_out(sbx):
    code, printed = "import time; print('up', flush=True); time.sleep(1000)", []
    with ThreadPoolExecutor() as pool:
        running = pool.submit(sbx.run_code, code, on_stdout=printed.append)
        eventually(lambda: printed)
        assert [each.busy for each in sbx.contexts.list() if each.name == "default"] == [True]
        sbx.contexts.interrupt()
        assert running.result().error.name == "KeyboardInterrupt"
    assert sbx.run_code(code, timeout_ms=100).timed_out


def test_a_contexts_name_reaches_the_server(sbx):
    # A real one would cost the start of a kernel.
    with pytest.raises(ApiError) as caught:
        sbx.run_code("1", context="Not a name!")
    assert caught.value.field == "context"
    with pytest.raises(NotFoundError, match=(name := unique())):
        sbx.contexts.delete(name)


def test_a_lost_run_raises_after_its_output(sbx, proxy):
    lost = {"error": {"code": "command_lost", "message": "it stopped", "retryable": False}}
    proxy.fail("/code", answer(200, [{"stdout": "so far"}, lost]))
    printed = []
    with pytest.raises(CommandLostError):
        sbx.run_code("1", on_stdout=printed.append)
    assert printed == ["so far"]
