// Retries and odd answers, from servers that the tests play themselves.

import assert from "node:assert/strict";
import { getEventListeners, once } from "node:events";
import { chmod, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { test } from "node:test";
import { ApiError, Glac } from "glac";
import {
  eventually,
  glac,
  mocked,
  serve,
  temporaryFolder,
  toArray,
  unique,
} from "./support/common.js";
import { cutAfter, refuse, startProxy } from "./support/proxy.js";

const HEALTHY = JSON.stringify({ status: "ok" });

test("a retry comes no sooner than Retry-After says", async (t) => {
  const times = [];
  const client = await mocked(t, (request, response) => {
    if (times.push(performance.now()) === 1) refuse(1)({ request, response });
    else response.end(HEALTHY);
  });
  await client.health();
  assert.ok(times[1] - times[0] >= 990);
});

test("a refusal is thrown when waiting would outlast the patience", async (t) => {
  for (const [seconds, patienceMs] of [
    [0, 0],
    [0, 100],
    [3600, undefined],
  ]) {
    let count = 0;
    const client = await mocked(
      t,
      (request, response) => {
        count++;
        refuse(seconds)({ request, response });
      },
      { patienceMs },
    );
    const refusal = { code: "no_capacity", retryable: true, retry_after_ms: seconds * 1000 };
    await assert.rejects(client.health(), refusal);
    assert.equal(count > 1, patienceMs === 100);
  }
});

test("a takeover is waited out, but by no call that a lost host may have carried out", async (t) => {
  const codes = [];
  const client = await mocked(t, (_, response) => {
    const code = codes.shift();
    if (!code) return response.end(HEALTHY);
    const retryable = code !== "moved";
    const error = { code, message: code, retryable };
    response.writeHead(retryable ? 503 : 409).end(JSON.stringify({ error }));
  });
  codes.push("fenced", "standby", "moved", "node_unavailable");
  assert.equal((await client.health()).status, "ok");
  codes.push("fenced", "standby", "moved", "node_unavailable");
  await assert.rejects(client.run("true"), { code: "node_unavailable" });
});

test("aborting ends the wait between attempts", async (t) => {
  const stop = new AbortController();
  const client = await mocked(
    t,
    (request, response) => {
      response.on("finish", () => setImmediate(() => stop.abort()));
      refuse(3600)({ request, response });
    },
    { patienceMs: Infinity },
  );
  await assert.rejects(client.health({ signal: stop.signal }), { name: "AbortError" });
});

test("a signal is let go of when its calls have ended", async (t) => {
  const client = await mocked(t, (_, response) => response.end(HEALTHY));
  const { signal } = new AbortController();
  for (let count = 0; count < 3; count++) await client.health({ signal });
  await eventually(() => getEventListeners(signal, "abort").length === 0);
});

test("a server that has never answered is not waited for, and one that restarts is", async (t) => {
  const { server, url, close } = await serve((_, response) => response.end(HEALTHY));
  t.after(close);
  const { port } = server.address();
  const [known, stranger] = [0, 1].map(() => new Glac({ url, key: "k", patienceMs: Infinity }));
  await known.health();
  close();
  await once(server, "close");

  const waiting = known.health();
  await assert.rejects(stranger.health(), { code: "unreachable", message: new RegExp(url) });
  server.listen(port, "127.0.0.1");
  assert.equal((await waiting).status, "ok");
});

test("calls share one connection, until the client is closed", async (t) => {
  const sockets = new Set();
  const client = await mocked(t, (request, response) => {
    sockets.add(request.socket);
    response.end(HEALTHY);
  });
  for (let count = 0; count < 3; count++) await client.health();
  assert.equal(sockets.size, 1);
  client[Symbol.dispose]();
  await once([...sockets][0], "close");
});

test("a proxy's bare 502 is an outage, and any other stranger's answer is named", async (t) => {
  const statuses = [502, 200, 302, 404];
  const client = await mocked(t, (_, response) =>
    response.writeHead(statuses.shift(), { location: "/elsewhere" }).end("<html>"),
  );
  await assert.rejects(client.health(), { code: "bad_answer", message: /<html>/ });
  await assert.rejects(client.health(), { code: "bad_answer", status: 302 });
  await assert.rejects(client.health(), { code: "bad_answer", status: 404 });
});

test("a newer server's fields, values, lines and codes pass through", async (t) => {
  const client = await mocked(t, ({ url }, response) => {
    if (url.includes("output")) {
      const data = { offset: 0, stream: "stdlog", data: "aGk=", colour: "red" };
      response.end(
        [{ heartbeat: 1 }, data, { exit: {} }].map((line) => `${JSON.stringify(line)}\n`).join(""),
      );
    } else if (url.includes("sandboxes")) {
      response.end(JSON.stringify({ id: "sbx-1", status: "migrating", gpus: 2 }));
    } else {
      const error = { code: "too_warm", message: "cool it", retryable: false, degrees: 90 };
      response.writeHead(418).end(JSON.stringify({ error }));
    }
  });
  const sandbox = await client.sandboxes.get("one");
  assert.deepEqual(await sandbox.wait(), { id: "sbx-1", status: "migrating", gpus: 2 });
  const [{ stream, text }] = await toArray(sandbox.commands.handle("exe-1"));
  assert.deepEqual([stream, text], ["stdlog", "hi"]);
  await assert.rejects(
    client.project(),
    (error) => error instanceof ApiError && error.code === "too_warm",
  );
});

test("an upload is sent as it is made, and stops when the server refuses it", async (t) => {
  const client = await mocked(t, (request, response) =>
    request.once("data", () => {
      const error = { code: "disk_full", message: "full", retryable: false };
      response.writeHead(507).end(JSON.stringify({ error }));
    }),
  );
  let isFinished = false;
  async function* endless() {
    try {
      for (;;) yield new Uint8Array(65536);
    } finally {
      isFinished = true;
    }
  }
  await assert.rejects(client.sandboxes.handle("s").files.write("/f", endless()), {
    code: "disk_full",
  });
  await eventually(() => isFinished);
});

test("a download fails if its range is ignored, instead of giving the wrong bytes", async (t) => {
  const client = await mocked(t, ({ url }, response) =>
    response.end(url.includes("stat") ? "{}" : "whole"),
  );
  const part = client.sandboxes.handle("s").files.readStream("/f", { offset: 2 });
  await assert.rejects(part.next(), { code: "bad_answer" });
});

test("a download keeps the permissions of the file it replaces, whatever the umask", async (t) => {
  const client = await mocked(t, (_, response) => response.end("{}"));
  const umask = process.umask(0o077);
  t.after(() => process.umask(umask));
  const local = join(await temporaryFolder(t), "shared");
  await writeFile(local, "old");
  await chmod(local, 0o664);
  await client.sandboxes.handle("s").files.download("/f", local);
  assert.equal((await stat(local)).mode & 0o777, 0o664);
});

test("a pull reports its progress, and starts again if its answer ends early", async (t) => {
  const answers = [
    '{"progress":{"done_bytes":1}}\n',
    '{"progress":{"done_bytes":2}}\n{"image":{"name":"a"}}\n',
  ];
  const client = await mocked(t, (_, response) => response.end(answers.shift()));
  const done = [];
  const image = await client.images.pull("a", {
    onProgress: ({ done_bytes }) => done.push(done_bytes),
  });
  assert.deepEqual([done, image.name], [[1, 2], "a"]);
});

test("a create whose answer is lost makes one object, and a key still has its secret", async (t) => {
  const proxy = await startProxy(t);
  const name = unique();
  proxy.plan(/POST \S+projects$/, cutAfter);
  proxy.plan(/POST \S+keys$/, cutAfter);
  const project = await proxy.glac.projects.create({ name });
  t.after(() => glac.projects.delete(name));
  const { id, key } = await proxy.glac.keys.create(name, { name: "ci" });
  assert.deepEqual(
    (await glac.keys.list(name).all()).map((listed) => listed.id),
    [id],
  );
  assert.equal((await new Glac({ url: glac.url, key }).project()).id, project.id);
});

test("an agent whose first output has been dropped has started all the same", async (t) => {
  const event = { stream: "stdout", data: btoa('{"type":"work"}\n') };
  const client = await mocked(t, (request, response) => {
    if (request.method === "POST") response.end(JSON.stringify({ id: "exe-1" }));
    else response.write(`{"dropped":99}\n${JSON.stringify(event)}\n`);
  });
  const run = await client.sandboxes.handle("sbx-1").agent("claude").run("work");
  assert.equal(run.command.id, "exe-1");
});

test("a watch passes over a kind of line that it does not know", async (t) => {
  const client = await mocked(t, (_, response) => {
    response.end('{"later":{}}\n{"event":{"path":"/a"}}\n');
  });
  const changes = await client.sandboxes.handle("sbx-1").files.watch("/");
  assert.deepEqual(await toArray(changes), [{ path: "/a" }]);
});
