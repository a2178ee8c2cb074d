import pytest
from e2b import NotFoundException, SandboxException, TimeoutException


@pytest.fixture(scope="module")
def lab(sdk):
    sandbox = sdk.Interpreter.create(timeout=900)
    yield sandbox
    sandbox.kill()


def test_code_keeps_its_variables_and_finds_the_files_that_were_written(lab):
    lab.files.write("number", "42")
    ran = lab.run_code(
        "import os; x = open('number').read(); print(os.environ['A'])", envs={"A": "é"}
    )
    assert (ran.logs.stdout, ran.error, ran.execution_count) == (["é\n"], None, 1)
    assert lab.run_code("os.chdir('/tmp'); x").text == "42"
    assert lab.run_code("os.getcwd()").text == "/tmp"
    assert lab.run_code("echo $((6 * 7))", language="bash").logs.stdout == ["42\n"]


def test_results_have_their_forms_and_errors_their_names(lab):
    shown = []
    lab.run_code(
        "from IPython.display import HTML; display(HTML('<b>a</b>')); 1", on_result=shown.append
    )
    assert [(it.html, it.is_main_result) for it in shown] == [("<b>a</b>", False), (None, True)]
    error = lab.run_code("1 / 0").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    with pytest.raises(SandboxException, match=r"does not support.*java"):
        lab.run_code("1", language="java")


def test_a_timeout_interrupts_the_code(lab):
    with pytest.raises(TimeoutException):
        lab.run_code("import time; time.sleep(1000)", timeout=3)
    assert lab.run_code("2").text == "2"


def test_contexts_are_made_listed_restarted_and_removed(slow_sdk):
    lab = slow_sdk.Interpreter.create()
    context = lab.create_code_context(cwd="/srv")
    assert lab.run_code("import os; y = 1; os.getcwd()", context=context).text == "/srv"
    listed = {it.id: (it.language, it.cwd) for it in lab.list_code_contexts()}
    assert listed == {context.id: ("python", "/srv"), "default": ("python", "/home/user")}
    lab.restart_code_context(context)
    assert lab.run_code("y", context=context).error.name == "NameError"
    lab.remove_code_context(context)
    with pytest.raises(NotFoundException):
        lab.run_code("1", context=context)
    lab.kill()
