import type { CreateDrive, Drive, ForkDrive, UpdateDrive, Volume } from "../generated/schema.js";
import type { Listing } from "../http/listing.js";
import type { ListOptions } from "../http/transport.js";
import type { CallOptions } from "../waiting.js";
import { Resource } from "./resource.js";

/** Disks that outlive sandboxes, and are copied to the object store as they are written. */
export class Drives extends Resource {
  /** Makes an empty one, for a sandbox's `drives`. */
  create({ signal, ...body }: CreateDrive & CallOptions = {}): Promise<Drive> {
    return this.transport.call("create_drive", { path: [], body, signal });
  }

  list(options: ListOptions = {}): Listing<Drive> {
    return this.transport.list("list_drives", [], options, (page) => page.drives);
  }

  get(id: string, { signal }: CallOptions = {}): Promise<Drive> {
    return this.transport.call("get_drive", { path: [id], signal });
  }

  /** Grows it to `size_bytes`, even while it is mounted. */
  update(id: string, { signal, ...body }: UpdateDrive & CallOptions): Promise<Drive> {
    return this.transport.call("update_drive", { path: [id], body, signal });
  }

  /** Makes a drive that holds what this one does now. */
  fork(id: string, { signal, ...body }: ForkDrive & CallOptions = {}): Promise<Drive> {
    return this.transport.call("fork_drive", { path: [id], body, signal });
  }

  /** Erases it. That is refused while a sandbox has it. */
  delete(id: string, { signal }: CallOptions = {}): Promise<void> {
    return this.transport.delete("delete_drive", { path: [id], signal });
  }
}

/** Disks that stay on one host. Each is made by the first sandbox that names it in `volumes`. */
export class Volumes extends Resource {
  list(options: ListOptions = {}): Listing<Volume> {
    return this.transport.list("list_volumes", [], options, (page) => page.volumes);
  }

  get(id: string, { signal }: CallOptions = {}): Promise<Volume> {
    return this.transport.call("get_volume", { path: [id], signal });
  }

  /** Erases it. That is refused while a sandbox has it. */
  delete(id: string, { signal }: CallOptions = {}): Promise<void> {
    return this.transport.delete("delete_volume", { path: [id], signal });
  }
}
