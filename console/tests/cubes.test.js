import assert from "node:assert/strict";
import { test } from "node:test";
import { changedSettings, lastHour } from "../src/logic/cubes.ts";
import { settingsOf } from "../src/logic/deploy.ts";
import { MINUTE } from "../src/logic/format.ts";
import { forSeeds } from "./support/random.js";

function form(fields) {
  const values = new FormData();
  for (const [name, value] of Object.entries({ image: "a", ...fields })) values.set(name, value);
  return values;
}

test("the last hour has sixty minutes and the newest requests, though the browser's clock is behind", () =>
  forSeeds(100, ({ below }) => {
    const newest = 1.8e12 + below(1000) * MINUTE;
    const minutes = [1 + below(59), 0].map((age) => ({
      at: new Date(newest - age * MINUTE).toISOString(),
      requests: 2,
      errors: 1,
    }));
    const hour = lastHour(minutes, newest + MINUTE - 1 - below(5 * MINUTE));
    assert.ok(hour.every(({ at }, index) => at === newest - (59 - index) * MINUTE));
    const sum = (name) => hour.reduce((sum, minute) => sum + minute[name], 0);
    assert.deepEqual([hour.length, sum("requests"), sum("errors")], [60, 4, 2]);
  }));

test("versions differ in their settings and in a moved tag, and not in how they fared", () => {
  const first = { number: 1, status: "ready", image: "a", image_digest: "1", env: { A: "1" } };
  const changes = (fields) => changedSettings(first, { ...first, number: 2, ...fields });
  assert.deepEqual(changes({ status: "failed", image_digest: null }), []);
  assert.deepEqual(changes({ image_digest: "2", env: { A: "2" } }), ["image", "env"]);
});

test("a new version keeps what the form cannot show, unless that is edited", () => {
  const base = {
    command: ["echo", "a b"],
    env: { PEM: "one\ntwo" },
    keys: { header: "X-Room", delete_after_idle_ms: 9 },
  };
  const shown = { command: "echo 'a b'", "env.key": "PEM", "env.value": "onetwo" };
  const kept = settingsOf(form({ ...shown, "keys.path_segment": "1" }), "keys", base);
  assert.deepEqual([kept.command, kept.env], [undefined, base.env]);
  assert.deepEqual(kept.keys, { header: null, path_segment: 1, delete_after_idle_ms: 9 });

  const edited = settingsOf(
    form({ ...shown, command: "true", "env.value": "x" }),
    "stateless",
    base,
  );
  assert.deepEqual([edited.command, edited.env, edited.keys], ["true", { PEM: "x" }, null]);
  assert.throws(() => settingsOf(form({}), "keys", base), { field: "keys.header" });
});

test("a new version keeps the order of the regions that stay, and adds others after them", () => {
  const values = form({});
  for (const region of ["na", "ap"]) values.append("regions", region);
  const { regions } = settingsOf(values, "stateless", { regions: ["eu", "ap"] });
  assert.deepEqual(regions, ["ap", "na"]);
});
