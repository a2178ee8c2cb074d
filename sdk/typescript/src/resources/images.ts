import { type Content, toSource } from "../content.js";
import { apiError, broken } from "../errors.js";
import type { ImageInfo, Progress, PullImage, PullLine } from "../generated/schema.js";
import { jsonLines } from "../http/lines.js";
import type { Listing } from "../http/listing.js";
import { prepare } from "../http/request.js";
import type { ListOptions } from "../http/transport.js";
import type { Disk, Source } from "../platform.js";
import type { CallOptions } from "../waiting.js";
import { Resource } from "./resource.js";

/** An archive's bytes, or in Node a string that is its local path. */
export type Archive = Content;

export interface PullOptions extends CallOptions, Omit<PullImage, "image"> {
  onProgress?: (progress: Progress) => unknown;
}

export function archiveSource(archive: Archive, disk: Disk): Source {
  return typeof archive === "string" ? disk.read(archive) : toSource(archive);
}

export class Images extends Resource {
  list(options: ListOptions = {}): Listing<ImageInfo> {
    return this.transport.list("list_images", [], options, (page) => page.images);
  }

  get(name: string, { signal }: CallOptions = {}): Promise<ImageInfo> {
    return this.transport.call("get_image", { path: [name], signal });
  }

  async pull(image: string, options: PullOptions = {}): Promise<ImageInfo> {
    const { onProgress, signal, ...fields } = options;
    const request = prepare("pull_image", { path: [], body: { ...fields, image }, signal });
    const retry = this.transport.retry("harmless");
    for (;;) {
      try {
        const answer = await this.transport.send(request);
        for await (const line of jsonLines<PullLine>(answer.body)) {
          if ("progress" in line) await onProgress?.(line.progress);
          else if ("image" in line) return line.image;
          else if ("error" in line) {
            throw apiError(line.error, { request_id: answer.header("x-request-id") });
          }
        }
        throw broken("the answer ended before the pull");
      } catch (error) {
        await retry.after(error, signal);
      }
    }
  }

  /** Imports an OCI archive, or the output of `docker save`. */
  async import(name: string, archive: Archive, { signal }: CallOptions = {}): Promise<ImageInfo> {
    const content = archiveSource(archive, this.transport.platform.disk);
    const call = { path: [], query: { name }, content, repeat: "harmless", signal } as const;
    return this.transport.call("import_image", call);
  }

  delete(name: string, { signal }: CallOptions = {}): Promise<void> {
    return this.transport.delete("delete_image", { path: [name], signal });
  }
}
