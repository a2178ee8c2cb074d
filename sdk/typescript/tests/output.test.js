// How output is put together, from a server that the tests play themselves.

import assert from "node:assert/strict";
import { test } from "node:test";
import { mocked, seeded, toArray } from "./support/common.js";

const EXIT = { exit: { exit_code: 0, timed_out: false } };
const ndjson = (lines) => Buffer.from(lines.map((line) => `${JSON.stringify(line)}\n`).join(""));
const data = (offset, bytes, stream = "stdout") => ({
  offset,
  stream,
  data: Buffer.from(bytes).toString("base64"),
});

async function command(t, answer) {
  const client = await mocked(t, (request, response) => {
    const query = new URL(request.url, "http://mock").searchParams;
    if (query.has("wait")) response.end(JSON.stringify({ id: "e", ...EXIT.exit }));
    else answer(response, Number(query.get("offset")));
  });
  return client.sandboxes.handle("s").commands.handle("e");
}

async function checkSplitsAndCuts(t, seed) {
  const random = seeded(seed);
  const characters = ["a", "\n", "é", "語", "😀", "\ufeff"];
  const text = () =>
    Array.from({ length: 40 }, () => characters[random(characters.length)]).join("");
  const expected = { stdout: text(), stderr: text() };
  const left = {
    stdout: [...Buffer.from(expected.stdout)],
    stderr: [...Buffer.from(expected.stderr)],
  };
  const lines = [];
  for (let offset = 0; left.stdout.length + left.stderr.length > 0;) {
    const stream = random(2) ? "stdout" : "stderr";
    const bytes = left[stream].splice(0, 1 + random(5));
    if (bytes.length > 0) lines.push(data(offset, bytes, stream));
    offset += bytes.length;
  }

  let cuts = 4;
  const output = await command(t, async (response, from) => {
    const whole = ndjson([...lines.filter(({ offset }) => offset >= from), EXIT]);
    const body = cuts-- > 0 ? whole.subarray(0, random(whole.length)) : whole;
    for (let start = 0, end; start < body.length; start = end) {
      end = start + 1 + random(200);
      await new Promise((done) => response.write(body.subarray(start, end), done));
    }
    if (body === whole || random(2)) response.end();
    else response.destroy();
  });

  const got = { stdout: "", stderr: "" };
  let position = 0;
  for await (const piece of output) {
    assert.equal(piece.offset, position, `seed ${seed}`);
    position += piece.data.length;
    got[piece.stream] += piece.text;
  }
  assert.deepEqual(got, expected, `seed ${seed}`);
}

test("text comes whole and once, however it is split and wherever it is cut", async (t) => {
  await Promise.all(Array.from({ length: 40 }, (_, seed) => checkSplitsAndCuts(t, seed)));
});

test("a gap is told, and half a character is never joined across it", async (t) => {
  const lines = [data(0, [0xc3]), { offset: 1, dropped: 9 }, data(10, [0xa9, 0x61, 0xc3]), EXIT];
  const output = await command(t, (response) => response.end(ndjson(lines)));
  const pieces = (await toArray(output)).map(({ offset, dropped, text }) => [
    offset,
    dropped,
    text,
  ]);
  assert.deepEqual(pieces, [
    [0, 0, ""],
    [10, 9, "\ufffda"],
    [13, 0, "\ufffd"],
  ]);
  assert.equal((await output.result()).truncated, true);
});

test("a result keeps the last 16 MiB, while its callbacks get everything", async (t) => {
  const lines = Array.from({ length: 18 }, (_, index) =>
    data(index << 20, Buffer.alloc(1 << 20, 65 + index)),
  );
  const output = await command(t, (response) => response.end(ndjson([...lines, EXIT])));
  let heard = 0;
  const { stdout, truncated } = await output.result({ onStdout: (text) => (heard += text.length) });
  assert.deepEqual([heard, stdout.length, stdout[0], truncated], [18 << 20, 16 << 20, "C", true]);
});

test("a lost command throws after the output that it had", async (t) => {
  const error = { code: "command_lost", message: "the sandbox stopped", retryable: false };
  const output = (
    await command(t, (response) => response.end(ndjson([data(0, "hi"), { error }])))
  ).output();
  assert.equal((await output.next()).value.text, "hi");
  await assert.rejects(output.next(), { name: "ApiError", code: "command_lost" });
});

test("leaving the loop hangs up", async (t) => {
  let closed;
  const output = await command(t, (response) => {
    closed = new Promise((done) => response.on("close", () => done(response.writableEnded)));
    response.write(ndjson([data(0, "hi")]));
  });
  for await (const { text } of output) if (text) break;
  assert.equal(await closed, false);
});
