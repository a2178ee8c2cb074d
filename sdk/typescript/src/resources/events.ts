import { broken } from "../errors.js";
import type { SandboxEvent } from "../generated/schema.js";
import { jsonLines } from "../http/lines.js";
import type { Listing } from "../http/listing.js";
import { prepare, type Query } from "../http/request.js";
import type { ListOptions } from "../http/transport.js";
import type { CallOptions } from "../waiting.js";
import { Resource } from "./resource.js";

export type EventFilter = Pick<Query<"list_events">, "after" | "sandbox">;

/** What has happened to the project's sandboxes, oldest first. Expect new types and causes. */
export class Events extends Resource {
  list(options: EventFilter & ListOptions = {}): Listing<SandboxEvent> {
    return this.transport.list("list_events", [], options, (page) => page.events);
  }

  /** Those so far and then those to come, each once, over as many connections as it takes. */
  follow({ signal, ...filter }: EventFilter & CallOptions = {}): AsyncGenerator<
    SandboxEvent,
    never
  > {
    const { transport } = this;
    const query = { ...filter, follow: true };
    return transport.resuming(async function* () {
      const answer = await transport.send(prepare("list_events", { path: [], query, signal }));
      for await (const event of jsonLines<SandboxEvent>(answer.body)) {
        query.after = event.id;
        // Its name may have gone by the next connection.
        query.sandbox &&= event.sandbox;
        yield event;
      }
      throw broken("the events ended");
    }, signal);
  }
}
