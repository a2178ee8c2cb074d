import assert from "node:assert/strict";
import { after, test } from "node:test";
import { glac, setting, sharedSandbox, toArray, unique } from "../support/common.js";

const model = setting("GLAC_TEST_MODEL_URL");
const secret = unique();
await glac.secrets.set(secret, "test-key");
const sandbox = await sharedSandbox({
  image: "glac/agents",
  limits: { memory_bytes: 2 ** 31 },
  env: { ANTHROPIC_BASE_URL: model, OPENAI_BASE_URL: `${model}/v1` },
});
after(() => glac.secrets.delete(secret));

test("a missing key is named", async () => {
  const refusal = { code: "agent_refused", message: /ANTHROPIC_API_KEY/ };
  await assert.rejects(sandbox.agent("claude").run("hello"), refusal);
});

for (const [name, variable] of Object.entries({
  claude: "ANTHROPIC_API_KEY",
  codex: "CODEX_API_KEY",
})) {
  test(`${name} works as \`user\`, and a later run goes on with its conversation`, async () => {
    await sandbox.update({ secret_env: { [variable]: secret } });
    const agent = sandbox.agent(name);
    const first = await agent.run("run: id -un");
    assert.ok((await toArray(first)).some((event) => typeof event.type === "string"));
    const { ok, text, conversation, stderr } = await first.wait();
    assert.ok(ok, stderr);
    assert.match(text, /^ran:[^]*user/);

    const second = await (await agent.run("recall")).wait();
    assert.match(second.text, /run: id -un/);
    assert.equal(second.conversation, conversation);
  });
}

test("a run that hangs can be cancelled", async () => {
  await sandbox.update({ secret_env: { CODEX_API_KEY: secret } });
  const run = await sandbox.agent("codex").run("hang");
  await run[Symbol.asyncIterator]().next();
  await run.cancel();
  const { ok, cancelled } = await run.wait();
  assert.deepEqual([ok, cancelled], [false, true]);
});
