import type { CreateSandbox, SandboxStatus, Snapshot } from "../generated/schema.js";
import type { Listing } from "../http/listing.js";
import type { ListOptions } from "../http/transport.js";
import { checkpointRequest, type WithCheckpointSeconds } from "../sandbox/checkpoint.js";
import { Sandbox } from "../sandbox/sandbox.js";
import type { CallOptions } from "../waiting.js";
import { Resource } from "./resource.js";

export interface SandboxFilter extends ListOptions {
  status?: SandboxStatus;
  /** Only those that have all of these labels. */
  metadata?: Record<string, string>;
}

export class Sandboxes extends Resource {
  /** Returns at once. Calls wait while the sandbox starts, and so does its `wait`. */
  async create({
    signal,
    ...fields
  }: WithCheckpointSeconds<CreateSandbox> & CallOptions = {}): Promise<Sandbox> {
    const body = { ...fields, checkpoint: checkpointRequest(fields.checkpoint) };
    const info = await this.transport.call("create_sandbox", { path: [], body, signal });
    return new Sandbox(this.transport, info);
  }

  /** Reads one, by its id or name. */
  async get(id: string, options?: CallOptions): Promise<Sandbox> {
    const sandbox = this.handle(id);
    await sandbox.refresh(options);
    return sandbox;
  }

  /** A handle, with no call to the server. That suits a client whose key is a sandbox's token. */
  handle(id: string): Sandbox {
    return new Sandbox(this.transport, id);
  }

  list({ metadata = {}, ...options }: SandboxFilter = {}): Listing<Sandbox> {
    const label = Object.entries(metadata).map(([key, value]) => `${key}=${value}`);
    const filter = { label, ...options } as ListOptions;
    return this.transport.list("list_sandboxes", [], filter, (page) =>
      page.sandboxes.map((info) => new Sandbox(this.transport, info)),
    );
  }
}

export class Snapshots extends Resource {
  list(options: ListOptions = {}): Listing<Snapshot> {
    return this.transport.list("list_snapshots", [], options, (page) => page.snapshots);
  }

  get(id: string, { signal }: CallOptions = {}): Promise<Snapshot> {
    return this.transport.call("get_snapshot", { path: [id], signal });
  }

  delete(id: string, { signal }: CallOptions = {}): Promise<void> {
    return this.transport.delete("delete_snapshot", { path: [id], signal });
  }
}
