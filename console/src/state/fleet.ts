/**
 * Every sandbox of the project, kept true by reads that wake nothing.
 *
 * A sandbox is read again when an event names it. No event tells why one is awake or how far it has
 * started, so those that are awake are listed every few seconds; nor of a new name or label, so all
 * are listed now and then. One loop makes all of these reads, so that no answer overtakes another.
 */

import { type Glac, NotFoundError, type SandboxFilter, type SandboxInfo } from "glac";
import { MINUTE, SECOND } from "../logic/format.ts";
import { Cell } from "./cell.ts";
import { pause } from "./time.ts";

const AWAKE_EVERY = 2 * SECOND;
const ALL_EVERY = MINUTE;
const REST_MS = 50;
/** With more than this to read, a list is cheaper. */
const MOST_SINGLE_READS = 24;

/** Undefined for a sandbox that has gone. */
type Findings = Map<string, SandboxInfo | undefined>;

export class Fleet {
  readonly sandboxes = new Cell<ReadonlyMap<string, SandboxInfo> | undefined>(undefined);
  readonly #stale = new Set<string>();
  /** Those that an action has changed since the present read began, which is thus out of date. */
  readonly #written = new Set<string>();

  constructor(private readonly glac: Glac) {}

  /** Has it read again soon. */
  touch(id: string): void {
    this.#stale.add(id);
  }

  /** Takes an action's answer: the sandbox as it now is, or undefined if it was deleted. */
  put(id: string, info: SandboxInfo | undefined): void {
    this.#written.add(id);
    this.touch(id);
    if (this.sandboxes.value) this.#apply(new Map([[id, info]]));
  }

  async follow(signal: AbortSignal): Promise<void> {
    let [allDue, awakeDue] = [0, 0];
    while (!signal.aborted) {
      const began = performance.now();
      const stale = [...this.#stale];
      this.#stale.clear();
      this.#written.clear();
      let findings: Findings | undefined;
      if (began >= allDue || stale.length > MOST_SINGLE_READS) {
        findings = await this.#readAll(signal);
        [allDue, awakeDue] = [began + ALL_EVERY, began + AWAKE_EVERY];
      } else if (stale.length > 0 || began >= awakeDue) {
        findings = new Map(await Promise.all(stale.map((id) => this.#readOne(id, signal))));
        if (began >= awakeDue) {
          awakeDue = began + AWAKE_EVERY;
          findings = new Map([...findings, ...(await this.#readAwake(signal))]);
        }
      }
      if (findings) {
        for (const id of this.#written) findings.delete(id);
        this.#apply(findings);
      }
      // A busy project or a slow server is read less often, and never all of the time.
      await pause(REST_MS + Math.min(AWAKE_EVERY, performance.now() - began), signal);
    }
  }

  async #list(filter: SandboxFilter): Promise<Findings> {
    const sandboxes = await this.glac.sandboxes.list(filter).all();
    return new Map(sandboxes.map(({ id, info }) => [id, info]));
  }

  async #readAll(signal: AbortSignal): Promise<Findings> {
    const findings = await this.#list({ signal });
    for (const id of this.sandboxes.value?.keys() ?? []) {
      if (!findings.has(id)) findings.set(id, undefined);
    }
    return findings;
  }

  async #readAwake(signal: AbortSignal): Promise<Findings> {
    const known = new Set([...(this.sandboxes.value?.values() ?? [])].map((info) => info.status));
    const statuses = (["starting", "running"] as const).filter((status) => known.has(status));
    const lists = await Promise.all(statuses.map((status) => this.#list({ status, signal })));
    return new Map(lists.flatMap((list) => [...list]));
  }

  async #readOne(id: string, signal: AbortSignal): Promise<[string, SandboxInfo | undefined]> {
    try {
      return [id, (await this.glac.sandboxes.get(id, { signal })).info];
    } catch (error) {
      if (error instanceof NotFoundError) return [id, undefined];
      throw error;
    }
  }

  #apply(findings: Findings): void {
    if (this.sandboxes.value && findings.size === 0) return;
    const sandboxes = new Map(this.sandboxes.value);
    for (const [id, info] of findings) {
      if (info) sandboxes.set(id, info);
      else sandboxes.delete(id);
    }
    this.sandboxes.set(sandboxes);
  }
}
