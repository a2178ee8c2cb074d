import type { CreateSshKey, Secret, SshKey } from "../generated/schema.js";
import type { Listing } from "../http/listing.js";
import type { ListOptions } from "../http/transport.js";
import type { CallOptions } from "../waiting.js";
import { Resource } from "./resource.js";

/** The project's secrets, whose values can be set but never read back. */
export class Secrets extends Resource {
  set(name: string, value: string, { signal }: CallOptions = {}): Promise<Secret> {
    return this.transport.call("put_secret", { path: [name], body: { value }, signal });
  }

  list(options: ListOptions = {}): Listing<Secret> {
    return this.transport.list("list_secrets", [], options, (page) => page.secrets);
  }

  delete(name: string, { signal }: CallOptions = {}): Promise<void> {
    return this.transport.delete("delete_secret", { path: [name], signal });
  }
}

/** The public keys that may reach the project's sandboxes over SSH. */
export class SshKeys extends Resource {
  create({ signal, ...body }: CreateSshKey & CallOptions): Promise<SshKey> {
    return this.transport.call("create_ssh_key", { path: [], body, signal });
  }

  list(options: ListOptions = {}): Listing<SshKey> {
    return this.transport.list("list_ssh_keys", [], options, (page) => page.ssh_keys);
  }

  get(id: string, { signal }: CallOptions = {}): Promise<SshKey> {
    return this.transport.call("get_ssh_key", { path: [id], signal });
  }

  delete(id: string, { signal }: CallOptions = {}): Promise<void> {
    return this.transport.delete("delete_ssh_key", { path: [id], signal });
  }
}
