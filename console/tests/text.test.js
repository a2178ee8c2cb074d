import assert from "node:assert/strict";
import { test } from "node:test";
import { commandLine } from "../src/logic/format.ts";
import { imageType, textOf } from "../src/logic/preview.ts";
import { isAnswer, isGlance } from "../src/logic/reports.ts";
import { Transcript } from "../src/logic/transcript.ts";
import { forSeeds } from "./support/random.js";

test("a transcript is the end of the output, and says whether it is all of it", () =>
  forSeeds(100, ({ below, pick }) => {
    const limit = 1 + below(60);
    const transcript = new Transcript(limit);
    const all = [];
    for (let left = below(30); left > 0; left--) {
      const [stream, text] = [pick(["stdout", "stderr"]), String(below(1e6)).slice(below(7))];
      transcript.add(stream, text);
      all.push(...[...text].map((character) => stream + character));
    }
    const kept = transcript
      .read()
      .flatMap(({ stream, text }) => [...text].map((character) => stream + character));
    assert.deepEqual(kept, all.slice(-limit));
    assert.equal(transcript.cut, all.length > limit);
  }));

test("a transcript drops colours that span chunks, and keeps a progress bar's last state", () => {
  const transcript = new Transcript(100);
  for (const chunk of ["\x1b[1;", "31mred\x1b[0m\r\n", "10%\r", "100%\r"])
    transcript.add("stdout", chunk);
  assert.deepEqual(transcript.read(), [{ stream: "stdout", text: "red\n100%" }]);
});

test("a file is text unless it holds a zero byte, and UTF-16 is known by its mark", () => {
  assert.equal(textOf(Buffer.from("日本").subarray(0, 5)), "日");
  assert.equal(textOf(Buffer.from("\ufeffhi", "utf16le")), "hi");
  assert.equal(textOf(Buffer.from("\x7fELF\0")), undefined);
  assert.deepEqual(["a.PNG", "png", "a.html", "a.constructor"].map(imageType), [
    "image/png",
    undefined,
    undefined,
    undefined,
  ]);
});

test("a terminal's own reports are told apart from keys", () => {
  for (const answer of ["\x1b[12;40R", "\x1b[?1;2c", "\x1b[?2026;2$y", "\x1b]11;rgb:0/0/0\x1b\\"])
    assert.ok(isAnswer(answer));
  for (const glance of ["\x1b[I", "\x1b[O", "\x1b[<35;4;9M"]) assert.ok(isGlance(glance));
  for (const key of ["c", "\r", "\x1b", "\x1b[A", "\x1b[3~", "\x1b]", "\x1b[<0;4;9M"])
    assert.ok(!isAnswer(key) && !isGlance(key));
});

test("a command's words are quoted as a shell would need them", () => {
  assert.equal(commandLine(["echo", "it's", "", "a=b"]), String.raw`echo 'it'\''s' '' a=b`);
});
