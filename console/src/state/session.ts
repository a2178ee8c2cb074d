/** A signed-in key, and what is kept up to date for as long as it is. */

import { ConnectionError, Glac, type Project } from "glac";
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import { SECOND } from "../logic/format.ts";
import { Cell } from "./cell.ts";
import { hasCode } from "./errors.ts";
import { Feed } from "./feed.ts";
import { Fleet } from "./fleet.ts";
import { pause, whileVisible } from "./time.ts";

const HEARTBEAT_EVERY = 3 * SECOND;
const RETRY_AFTER = SECOND;
/** A server that takes a call and never answers is lost too. */
const SILENCE = 20 * SECOND;

/** Someone is watching, so a call rides out only a brief outage before it says so. */
export function connect(key: string, patienceMs = 1.5 * SECOND): Glac {
  return new Glac({ url: location.origin, key, patienceMs });
}

export class Session {
  readonly glac: Glac;
  /** For streams, which wait for a lost server however long it takes. */
  readonly patient: Glac;
  readonly project: Cell<Project>;
  readonly online = new Cell(true);
  readonly isOperator = new Cell(false);
  readonly feed: Feed;
  readonly fleet: Fleet;
  readonly #life = new AbortController();
  readonly #onRevoked: () => void;

  constructor(key: string, project: Project, onRevoked: () => void) {
    this.glac = connect(key);
    this.patient = connect(key, Infinity);
    this.project = new Cell(project);
    this.feed = new Feed(this.glac);
    this.fleet = new Fleet(this.glac);
    this.#onRevoked = onRevoked;

    this.feed.latest.watch((events) => events.forEach(({ sandbox }) => this.fleet.touch(sandbox)));
    void this.#persist(this.#life.signal, () => this.#learnRole(this.#life.signal));
    whileVisible(this.#life.signal, (signal) => {
      void this.#persist(signal, () => this.#beat(signal));
      void this.#follow(signal);
    });
  }

  end(): void {
    this.#life.abort();
  }

  /** Takes what a failed call says about the key or the server. */
  report(error: unknown): void {
    if (this.#life.signal.aborted) return;
    if (hasCode(error, "unauthorized")) this.#onRevoked();
    else if (error instanceof ConnectionError) this.online.set(false);
  }

  /** No answer says whose a key is, so it is tried on a call that only the operator may make. */
  async #learnRole(signal: AbortSignal): Promise<void> {
    try {
      await this.glac.hosts.list({ signal }).all();
      this.isOperator.set(true);
    } catch (error) {
      if (!hasCode(error, "forbidden")) throw error;
    }
  }

  async #follow(signal: AbortSignal): Promise<void> {
    // Events are followed from before the list is read, so no change falls between the two.
    await this.#persist(signal, () => this.feed.begin(signal));
    void this.#persist(signal, () => this.feed.follow(signal));
    void this.#persist(signal, () => this.fleet.follow(signal));
  }

  async #beat(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      const alarm = setTimeout(() => this.online.set(false), SILENCE);
      this.project.set(await this.glac.project({ signal }).finally(() => clearTimeout(alarm)));
      this.online.set(true);
      await pause(HEARTBEAT_EVERY, signal);
    }
  }

  async #persist(signal: AbortSignal, work: () => Promise<void>): Promise<void> {
    while (!signal.aborted) {
      try {
        return await work();
      } catch (error) {
        if (signal.aborted) return;
        this.report(error);
        // Whatever the cause, what is shown has stopped being true.
        this.online.set(false);
        await pause(RETRY_AFTER, signal);
      }
    }
  }
}

export const CurrentSession = createContext<Session | undefined>(undefined);

export function useSession(): Session {
  const session = useContext(CurrentSession);
  if (!session) throw new Error("a page was drawn with nobody signed in");
  return session;
}
