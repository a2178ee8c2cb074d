import os
import uuid

import pytest
from e2b import BuildException, Sandbox, Template, wait_for_port


def test_a_template_is_built_with_files_steps_and_a_service(slow_sdk, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("hello")
    name, logs = f"site_{uuid.uuid4().hex}", []
    template = (
        Template(file_context_path=tmp_path)
        .from_base_image()
        .set_envs({"PATH": "/opt/own:$PATH", "GREETING": "hi"})
        .set_workdir("/app")
        .copy("site", "www")
        .run_cmd(f"echo $GREETING $(whoami) | tee built # {name}")
        .run_cmd("whoami >>built", user="root")
        .set_start_cmd("python3 -m http.server -d www 8000", wait_for_port(8000))
    )
    assert not slow_sdk.Template.exists(name)
    slow_sdk.Template.build(template, name, memory_mb=256, on_build_logs=logs.append)
    assert slow_sdk.Template.exists(name) and any("hi user" in it.message for it in logs)

    sandbox = slow_sdk.Sandbox.create(name)
    ran = sandbox.commands.run("cat built; stat -c %U www/index.html; curl -s localhost:8000")
    assert (ran.stdout, sandbox.get_info().memory_mb) == ("hi user\nroot\nuser\nhello", 256)
    assert sandbox.files.read("www/index.html") == "hello"
    sandbox.kill()
    assert slow_sdk.Sandbox.delete_snapshot(name) and not slow_sdk.Template.exists(name)


def test_a_step_that_fails_is_raised_with_its_output(slow_sdk):
    template = Template().from_image("glac/base").run_cmd("echo $((6 * 7)) is wrong; exit 3")
    with pytest.raises(BuildException, match="42 is wrong"):
        slow_sdk.Template.build(template, f"failing-{uuid.uuid4().hex}")


def test_a_private_image_is_pulled_only_with_the_right_password():
    def build(**login):
        template = Template().from_image(os.environ["PRIVATE_IMAGE"], **login)
        Template.build(template.run_cmd("echo built >/mark", user="root"), name)

    name = f"private_{uuid.uuid4().hex}"
    with pytest.raises(BuildException, match="password"):
        build(username="ann", password="wrong")
    build(username="ann", password="c0rrect")
    sandbox = Sandbox.create(name)
    assert sandbox.files.read("/mark") == "built\n"
    assert sandbox.kill() and Sandbox.delete_snapshot(name)
