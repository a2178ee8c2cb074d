"""Templates, images, secrets, SSH keys, usage and the operator's calls."""

import base64
import hashlib
import io
import os
import tarfile
from datetime import UTC, date, datetime

import pytest
from proxy import Cut, answer
from support import eventually, unique

from glac import ApiError, Glac, NotFoundError, TemplateFailedError, UnauthorizedError


@pytest.fixture
def project(glac, cleanup):
    """A project of the test's own, with its own account and plan, all of one name."""
    name = unique()
    glac.plans.create(name, max_vcpus=1, max_memory_bytes=1 << 30, max_running_instances=3)
    cleanup.callback(glac.plans.delete, name)
    glac.accounts.create(name, plan=name)
    cleanup.callback(glac.accounts.delete, name)
    project = glac.projects.create(name, account=name)
    cleanup.callback(glac.projects.delete, name)
    return project


@pytest.fixture
def tenant(glac, connect, project):
    return connect(key=glac.keys.create(project.id, name="tenant").key)


def test_the_operator_manages_plans_accounts_and_projects(glac, project):
    name = project.name
    for group in glac.plans, glac.accounts, glac.projects:
        assert group.get(name).name == name
        assert name in [each.name for each in group.list()]
    plan = glac.plans.update(name, max_running_instances=None)
    assert (plan.max_vcpus, plan.max_running_instances) == (1, None)
    assert glac.accounts.update(name, plan="free").plan == "free"
    assert glac.projects.update(name, spend_cap_usd=5).spend_cap_usd == 5
    assert glac.projects.usage(name, start=date(2020, 1, 1), end=datetime.now(UTC)) == []


def test_a_key_opens_its_project_until_it_is_deleted(glac, project, tenant):
    assert tenant.project().id == project.id
    tenant.update_project(spend_cap_usd=2.5, delete_after_idle_days=3)
    updated = tenant.update_project(spend_cap_usd=None)
    assert (updated.spend_cap_usd, updated.delete_after_idle_days) == (None, 3)
    assert [(key.name, key.key) for key in glac.keys.list(project.id)] == [("tenant", None)]
    glac.keys.delete(project.id, "tenant")
    with pytest.raises(UnauthorizedError):
        tenant.project()


def test_the_server_describes_itself(glac):
    assert glac.health().status == "ok"
    assert next(glac.hosts.list()).cores >= 1
    assert "# TYPE glac_" in glac.metrics()
    # An empty change, since other tests share these prices.
    assert glac.update_prices().cpu_hour_usd >= 0
    assert glac.prices().memory_gib_hour_usd >= 0


def test_a_single_machine_is_every_sandboxs_host_and_cannot_be_drained(glac, sbx):
    sbx.refresh()
    host = glac.hosts.get(sbx.info.host)
    assert (host.status, host.region, sbx.info.region) == ("ready", "na", "na")
    for call in glac.hosts.drain, glac.hosts.readmit, glac.hosts.remove:
        with pytest.raises(ApiError) as caught:
            call(host.name)
        assert caught.value.code == "in_use"


def test_a_move_names_both_of_its_hosts(flaky, proxy):
    event = {"id": "1", "type": "sandbox.moved", "at": "2030-01-01T00:00:00Z", "sandbox": "s"}
    proxy.fail("/events", answer(200, {"events": [{**event, "data": {"from": "a", "to": "b"}}]}))
    assert [(each.data.from_, each.data.to) for each in flaky.events.list()] == [("a", "b")]


def test_usage_is_grouped_as_asked(glac, sbx):
    def groups():
        return [each.group for each in glac.usage(start="2020-01-01", group_by="sandbox")]

    assert eventually(lambda: sbx.id in groups())


def test_secrets_and_ssh_keys_are_kept_until_they_are_deleted(tenant):
    assert tenant.secrets.set("token", "hunter2").name == "token"
    assert [secret.name for secret in tenant.secrets.list()] == ["token"]
    tenant.secrets.delete("token")
    assert list(tenant.secrets.list()) == []

    blob = b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + os.urandom(32)
    key = tenant.ssh_keys.create(f"ssh-ed25519 {base64.b64encode(blob).decode()}", name="laptop")
    assert list(tenant.ssh_keys.list()) == [tenant.ssh_keys.get("laptop")] == [key]
    tenant.ssh_keys.delete(key.id)
    assert list(tenant.ssh_keys.list()) == []


def test_an_image_can_be_imported_and_pulled_over_a_connection_that_breaks(
    glac, connect, project, proxy
):
    images = connect(url=proxy.url, key=glac.keys.create(project.id).key).images
    imported = images.import_archive("mine:1", os.environ["GLAC_TEST_ARCHIVE"])
    proxy.fail("/pull", Cut(1))
    pulled = images.pull(os.environ["GLAC_TEST_PULLABLE"])
    assert (imported.source, pulled.source) == ("imported", "pulled")
    for image in imported, pulled:
        assert images.get(image.name).digest == image.digest
        assert image.name in [each.name for each in images.list()]
        images.delete(image.name)
        with pytest.raises(NotFoundError):
            images.get(image.name)


def test_a_pull_reports_its_progress_and_raises_its_failure(flaky, proxy):
    step = {"progress": {"stage": "pulling", "done_bytes": 1, "total_bytes": 2}}
    error = {"error": {"code": "image_pull_failed", "message": "gone", "retryable": False}}
    proxy.fail("/pull", answer(200, [step, error]))
    progress = []
    with pytest.raises(ApiError, match="gone"):
        flaky.images.pull(os.environ["GLAC_TEST_PULLABLE"], on_progress=progress.append)
    assert [(each.stage, each.done_bytes) for each in progress] == [("pulling", 1)]


def test_an_upload_is_known_by_its_digest(tenant):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(tarfile.TarInfo("empty"))
    uploaded = tenant.uploads.create(archive.getvalue())
    assert uploaded.digest.endswith(hashlib.sha256(archive.getvalue()).hexdigest())
    assert tenant.uploads.get(uploaded.digest) == uploaded


@pytest.fixture(scope="module")
def template():
    """One for both clients, since each costs a boot."""
    with Glac() as glac:
        template = glac.templates.create(name=unique(), env={"FROM": "template"})
        yield template
        glac.templates.delete(template.id)


def test_a_template_can_be_waited_for(glac, template):
    assert glac.templates.wait(template.name).status == "ready"
    assert template.id in [each.id for each in glac.templates.list()]
    assert glac.run("echo $FROM", template=template.name).stdout == "template\n"


def test_a_failed_template_raises_its_cause_and_keeps_its_log(glac, cleanup):
    absent = os.environ["GLAC_TEST_PULLABLE"].rpartition("/")[0] + "/absent"
    template = glac.templates.create(image=absent)
    cleanup.callback(glac.templates.delete, template.id)
    with pytest.raises(TemplateFailedError, match="absent") as caught:
        glac.templates.wait(template.id)
    assert caught.value.code == glac.templates.get(template.id).failure_code is not None
    assert "absent" in glac.templates.logs(template.id)
