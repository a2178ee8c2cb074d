/** Bytes that `Blob`, `fetch` and Web Crypto accept. */
export type Bytes = ReturnType<typeof Uint8Array.of>;

const encoder = new TextEncoder();

export function encode(text: string): Bytes {
  return encoder.encode(text);
}

/** A UTF-8 decoder that leaves a byte-order mark in the text, where it was. */
export function textDecoder(): InstanceType<typeof TextDecoder> {
  return new TextDecoder("utf-8", { ignoreBOM: true });
}

const decoder = textDecoder();

export function decode(bytes: Uint8Array): string {
  return decoder.decode(bytes);
}

export function concat(parts: readonly Uint8Array[]): Bytes {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let offset = 0;
  for (const part of parts) {
    whole.set(part, offset);
    offset += part.length;
  }
  return whole;
}

export async function collect(chunks: AsyncIterable<Uint8Array>): Promise<Bytes> {
  const parts = [];
  for await (const chunk of chunks) parts.push(chunk);
  return concat(parts);
}

export function fromBase64(text: string): Bytes {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < bytes.length; index++) bytes[index] = binary.charCodeAt(index);
  return bytes;
}

export function toBase64(bytes: Uint8Array): string {
  // A call takes only so many arguments.
  const step = 8192;
  let binary = "";
  for (let start = 0; start < bytes.length; start += step) {
    binary += String.fromCharCode(...bytes.subarray(start, start + step));
  }
  return btoa(binary);
}

/** Iterates a web stream, which not every browser can do by itself. */
export async function* iterate<T>(stream: ReadableStream<T>): AsyncGenerator<T, void> {
  const reader = stream.getReader();
  try {
    for (let next = await reader.read(); !next.done; next = await reader.read()) yield next.value;
  } finally {
    // A stream that has failed refuses this, with the error that is already on its way.
    reader.cancel().catch(() => undefined);
  }
}
