import os
from urllib.parse import urlsplit

import httpx
import pytest
from proxy import CUT_AFTER, Cut, answer, refusal
from support import eventually, unique

from glac import DeployFailedError, Glac, NotFoundError, UnauthorizedError

LOGS = r"/logs\?.*follow=true"


def absent():
    """Settings whose deploy fails at once, with no boot."""
    return {"image": os.environ["GLAC_TEST_PULLABLE"].replace("busybox", "absent"), "port": 80}


def visit(cube, path="/"):
    host = {"Host": urlsplit(cube.url).netloc}
    return httpx.get(os.environ["GLAC_API_URL"] + path, headers=host, timeout=None, trust_env=False)


@pytest.fixture(scope="module")
def served():
    """The name of a cube whose first version serves."""
    settings = {
        "image": os.environ["GLAC_TEST_PULLABLE"],
        "command": "echo hello >/index.html; exec httpd -f -h /",
        "port": 80,
        "limits": {"memory_bytes": 128 << 20},
        "stop": {"grace_ms": 0},
    }
    with Glac() as glac, glac.cubes.deploy(unique(), **settings) as cube:
        assert (cube.info.status, cube.info.version) == ("ready", 1)
        yield cube.name


def test_a_cube_shows_its_requests_and_instances(glac, served):
    cube = glac.cubes.get(served)
    assert cube.id in [each.id for each in glac.cubes.list()]
    before = cube.metrics().requests
    assert visit(cube).text == "hello\n"
    eventually(lambda: cube.metrics().requests == before + 1)
    (request,) = eventually(lambda: [line for line in cube.logs() if line.request][before:])
    assert (request.request.path, request.request.status) == ("/", 200)
    (instance,) = cube.instances()
    assert (instance.id, instance.info.metadata["app_version"]) == (request.instance, "1")


def test_a_failed_deploy_raises_its_cause_and_changes_only_what_it_names(glac, served):
    with pytest.raises(DeployFailedError, match="absent") as caught:
        glac.cubes.deploy(served, image=absent()["image"])
    assert caught.value.code == "deploy_failed"
    cube = glac.cubes.get(served)
    first, *_, last = cube.versions()
    assert (first.serving, last.status, last.command) == (True, "failed", first.command)
    assert cube.version(last.number) == last
    assert cube.rollback(1).version == cube.wait(1).number == 1


def test_a_deploy_that_is_not_waited_for_fails_in_wait(glac):
    keyed = {"keys": {"header": "X-Room"}, "checkpoint": 30}
    with glac.cubes.deploy(unique(), wait=False, **absent(), **keyed) as cube:
        assert cube.info.checkpoint.every_seconds == 30
        assert cube.deploy(wait=False, port=81).number == cube.info.latest == 2
        with pytest.raises(DeployFailedError, match="version 2"):
            cube.wait()
    with pytest.raises(NotFoundError):
        cube.refresh()


def test_a_deploy_that_loses_the_race_to_create_makes_a_version(flaky, proxy):
    with flaky.cubes.create(unique(), **absent()) as cube:
        proxy.fail("GET /v1/apps/", refusal(404, "not_found", retryable=False))
        assert flaky.cubes.deploy(cube.name, wait=False, **absent()).info.latest == 2


def test_a_followed_log_has_each_line_once_and_ends_with_its_cube(glac, flaky, proxy):
    cube = glac.cubes.create(unique(), **absent())
    with pytest.raises(DeployFailedError):
        cube.deploy()
    kept = eventually(lambda: len(lines := list(cube.logs())) >= 4 and lines)
    assert list(cube.logs(tail=2)) == list(cube.logs(cursor=kept[-3].id)) == kept[-2:]

    proxy.fail(LOGS, Cut(300), CUT_AFTER)
    lines = flaky.cubes.get(cube.id).follow_logs()
    assert [next(lines) for _ in kept] == kept
    assert "cursor=" in proxy.seen(LOGS)[-1].line
    cube.delete()
    assert list(lines) == []


def test_following_from_now_keeps_its_place_and_tells_of_a_revoked_key(flaky, proxy, served):
    cube = flaky.cubes.get(served)
    proxy.fail(LOGS, CUT_AFTER, answer(200, b""))
    proxy.fail(f"{cube.id}$", refusal(401, "unauthorized", retryable=False))
    with pytest.raises(UnauthorizedError):
        list(cube.follow_logs(tail=0))
    first, second = proxy.seen(LOGS)
    assert first.line == second.line
    assert "cursor=" in first.line


def test_a_failed_deployment_raises_and_names_the_cube(glac):
    name = unique()
    with pytest.raises(DeployFailedError, match=name):
        glac.deployments.create([{"name": name, **absent()}])
    made = glac.deployments.create([{"name": unique(), **absent()}], name=name, wait=False)
    with pytest.raises(DeployFailedError):
        glac.deployments.wait(made.id)
    assert glac.deployments.get(made.id).failure_code == "image_pull_failed"
