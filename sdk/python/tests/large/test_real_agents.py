"""The agents' own CLIs, against the stand-in model at GLAC_TEST_MODEL_URL."""

import os

import pytest
from support import unique

from glac import AgentError, Glac


@pytest.fixture(scope="module")
def agents(share):
    url, secret = os.environ["GLAC_TEST_MODEL_URL"], unique()
    with Glac() as glac:
        glac.secrets.set(secret, "test-key")
        yield share(
            image="glac/agents",
            limits={"memory_bytes": 2 << 30},
            env={"ANTHROPIC_BASE_URL": url, "OPENAI_BASE_URL": f"{url}/v1"},
            secret_env={"ANTHROPIC_API_KEY": secret, "CODEX_API_KEY": secret},
        )
        glac.secrets.delete(secret)


@pytest.fixture
def sbx(glac, agents):
    return glac.sandboxes.handle(agents)


# A CLI is slow to start, so each client takes one of them.
each_agent = pytest.mark.parametrize(
    ("flavour", "name"), [("sync", "claude"), ("async", "codex")], indirect=["flavour"]
)


@each_agent
def test_an_agent_acts_as_user_and_a_later_run_continues(sbx, name):
    agent, prompt = sbx.agent(name), f"run: id -un | tee {name}.txt"
    first = agent.run(prompt)
    second = agent.run("recall")
    assert any("type" in event for event in second)
    assert prompt in second.wait().text

    result = first.wait()
    assert (result.ok, result.exit_code) == (True, 0)
    assert result.text.startswith("ran: ")
    assert sbx.files.read(f"/home/user/{name}.txt") == "user\n"


@each_agent
def test_an_agent_that_hangs_can_be_cancelled(sbx, name):
    run = sbx.agent(name).run("hang")
    next(iter(run))
    run.cancel()
    result = run.wait()
    assert (result.ok, result.cancelled) == (False, True)


def test_a_missing_key_is_named(create):
    sbx = create(image="glac/agents", limits={"memory_bytes": 2 << 30})
    with pytest.raises(AgentError, match="ANTHROPIC_API_KEY"):
        sbx.agent("claude").run("hello")
