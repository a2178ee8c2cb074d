import { decode } from "../bytes.js";
import { ApiError } from "../errors.js";
import type { CreateTemplate, Template, Uploaded } from "../generated/schema.js";
import type { Listing } from "../http/listing.js";
import type { ListOptions } from "../http/transport.js";
import type { CallOptions } from "../waiting.js";
import { type Archive, archiveSource } from "./images.js";
import { Resource } from "./resource.js";

export class Templates extends Resource {
  /** Returns at once, while the template is being built. */
  create({ signal, ...body }: CreateTemplate & CallOptions): Promise<Template> {
    return this.transport.call("create_template", { path: [], body, signal });
  }

  /** Waits until it is built, and throws `template_failed` if it could not be. */
  async wait(id: string, { signal }: CallOptions = {}): Promise<Template> {
    const query = { wait: true };
    const template = await this.transport.call("get_template", { path: [id], query, signal });
    if (template.status !== "failed") return template;
    const message = `${template.id} was not built (${template.failure_code}): ${template.failure}`;
    throw new ApiError("template_failed", message);
  }

  list(options: ListOptions = {}): Listing<Template> {
    return this.transport.list("list_templates", [], options, (page) => page.templates);
  }

  get(id: string, { signal }: CallOptions = {}): Promise<Template> {
    return this.transport.call("get_template", { path: [id], signal });
  }

  /** The steps of its build so far, and the end of its service's output. */
  async logs(id: string, { signal }: CallOptions = {}): Promise<string> {
    return decode(await this.transport.bytes("get_template_logs", { path: [id], signal }));
  }

  delete(id: string, { signal }: CallOptions = {}): Promise<void> {
    return this.transport.delete("delete_template", { path: [id], signal });
  }
}

/** Tar archives, for the `copy` steps of builds. */
export class Uploads extends Resource {
  async create(archive: Archive, { signal }: CallOptions = {}): Promise<Uploaded> {
    const content = archiveSource(archive, this.transport.platform.disk);
    return this.transport.call("create_upload", { path: [], content, repeat: "harmless", signal });
  }

  get(digest: string, { signal }: CallOptions = {}): Promise<Uploaded> {
    return this.transport.call("get_upload", { path: [digest], signal });
  }
}
