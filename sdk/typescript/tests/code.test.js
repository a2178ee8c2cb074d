import assert from "node:assert/strict";
import { test } from "node:test";
import { sharedSandbox } from "./support/common.js";
import { cutAfter, cutAfterBytes, startProxy } from "./support/proxy.js";

const sandbox = await sharedSandbox({ image: "glac/code", stop: { grace_ms: 0 } });

test("code gives its output and its value, and an exception is a result", async () => {
  const first = await sandbox.runCode("import os; x = 6; print(os.environ['A'])", {
    env: { A: "é" },
  });
  assert.deepEqual([first.stdout, first.text, first.error], ["é\n", undefined, null]);
  assert.equal((await sandbox.runCode("x * 7")).text, "42");
  assert.equal((await sandbox.runCode("x / 0")).error.name, "ZeroDivisionError");
});

test("a rich result gives each of its forms, and pictures as bytes", async () => {
  const { results } = await sandbox.runCode(`display({
    "text/plain": "t", "text/html": "<b>", "text/markdown": "# m", "text/latex": "$l$",
    "image/svg+xml": "<svg/>", "application/json": {"a": [1]}, "image/png": "AP8=",
  }, raw=True)`);
  const [{ main, text, html, markdown, latex, svg, json, png, jpeg }] = results;
  assert.deepEqual(
    [main, text, html, markdown, latex, svg],
    [false, "t", "<b>", "# m", "$l$", "<svg/>"],
  );
  assert.deepEqual([json, png, jpeg], [{ a: [1] }, Uint8Array.of(0, 255), undefined]);
});

test("streamed code runs once and is heard once, across cuts", async (t) => {
  const proxy = await startProxy(t);
  proxy.plan(/code/, cutAfterBytes(25), cutAfter, cutAfterBytes(45));
  const heard = [];
  const code = `import sys
runs = globals().get("runs", 0) + 1
print("out", flush=True); print("err", file=sys.stderr, flush=True)
runs`;
  const result = await proxy.glac.sandboxes.handle(sandbox.id).runCode(code, {
    onStdout: (text) => heard.push(text),
    onStderr: (text) => heard.push(text.toUpperCase()),
    onResult: ({ text }) => heard.push(text),
  });
  assert.equal(heard.join(""), "out\nERR\n1");
  assert.deepEqual([result.stdout, result.stderr, result.text], ["out\n", "err\n", "1"]);
  assert.equal(proxy.seen().length, 4);
});

test("running code can be interrupted", async () => {
  const code = "import time; print(end='a', flush=True); time.sleep(1000)";
  const { error } = await sandbox.runCode(code, { onStdout: () => sandbox.contexts.interrupt() });
  assert.equal(error.name, "KeyboardInterrupt");
});
