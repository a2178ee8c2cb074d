// A large answer's body, in memory that is given back at once.
//
// Node makes a buffer for each read of a socket, and its HTTP parser copies that into another. V8
// lets some 40 MiB of them pile up before it collects any, which doubles the size of a process
// that does nothing but download.

import type { IncomingMessage } from "node:http";
import { finished } from "node:stream";
import type { Bytes } from "../bytes.js";
import { GlacError } from "../errors.js";
import { deferred } from "../waiting.js";

const READ_AHEAD = 8;
const SHARED_BUFFERS = "this runtime's HTTP parser does not copy as Node's does; use `readStream`";

let nowhere: MessagePort | undefined;

/** Frees a buffer, by transferring it to a closed port. Node 20 has no `ArrayBuffer.transfer`. */
function release({ buffer, byteLength }: Bytes): void {
  // A small buffer is part of a pool, which others are using.
  if (byteLength !== buffer.byteLength) return;
  if (!nowhere) {
    nowhere = new MessageChannel().port1;
    nowhere.close();
  }
  nowhere.postMessage(null, [buffer]);
}

/** Gives the body in chunks, each of which is good only until the next is asked for. */
export async function* lend(response: IncomingMessage): AsyncGenerator<Bytes, void> {
  const { socket } = response;
  const chunks: Bytes[] = [];
  let end: { error?: Error | null } | undefined;
  let changed = deferred();

  // The parser's listener came first, so it has made its copy by the time that this one runs.
  const afterParser = (read: Bytes) => {
    if (response.complete) socket.off("data", afterParser);
    else release(read);
  };
  if (!response.complete) socket.on("data", afterParser);
  // The stream's own iterator would join what is waiting into yet another buffer.
  response.on("data", (chunk: Bytes) => {
    if (chunks.push(chunk) >= READ_AHEAD) response.pause();
    changed.resolve();
  });
  finished(response, (error) => {
    end = { error };
    changed.resolve();
  });

  try {
    while (chunks.length > 0 || !end) {
      const chunk = chunks.shift();
      if (chunk) {
        // Only a chunk that has been freed is empty. That must fail, and not leave a gap.
        if (chunk.length === 0) throw new GlacError("unsupported", SHARED_BUFFERS);
        yield chunk;
        release(chunk);
      } else {
        changed = deferred();
        response.resume();
        await changed.promise;
      }
    }
    if (end.error) throw end.error;
  } finally {
    if (!end) response.destroy();
  }
}
