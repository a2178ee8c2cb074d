import { encode, iterate } from "./bytes.js";
import { invalidArgument } from "./errors.js";
import type { Source } from "./platform.js";

/**
 * What can be sent as a file or as input. Text is sent as UTF-8. A stream, Node's or the web's, can
 * be read only once, so its upload is not repeated after a failure.
 */
export type Content =
  | string
  | Uint8Array
  | ArrayBuffer
  | Blob
  | ReadableStream<Uint8Array>
  | AsyncIterable<Uint8Array | string>;

export function toSource(content: Content): Source {
  if (typeof content === "string") return toSource(encode(content));
  if (content instanceof ArrayBuffer) return toSource(new Uint8Array(content));
  if (ArrayBuffer.isView(content)) {
    const whole = new Uint8Array(content.buffer, content.byteOffset, content.byteLength);
    return { repeatable: true, whole, chunks: () => [whole] };
  }
  if (content instanceof Blob) {
    return { repeatable: true, whole: content, chunks: () => iterate(content.stream()) };
  }
  if (typeof content === "object" && content !== null) {
    if ("getReader" in content) return fromStream(iterate(content));
    if (Symbol.asyncIterator in content) return fromStream(content);
  }
  throw invalidArgument("content must be a string, bytes, a Blob or a stream");
}

function fromStream(stream: AsyncIterable<Uint8Array | string>): Source {
  return {
    repeatable: false,
    async *chunks() {
      for await (const chunk of stream) {
        if (typeof chunk === "string") yield encode(chunk);
        else if (ArrayBuffer.isView(chunk)) yield chunk;
        else throw invalidArgument("a stream's chunks must be strings or bytes");
      }
    },
  };
}
