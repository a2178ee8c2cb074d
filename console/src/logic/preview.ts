/**
 * How a guest's file may be shown.
 *
 * A `blob:` URL has the console's origin, so one that held SVG or HTML would run the guest's script
 * beside the key if it were opened in a tab. Images are therefore `data:` URLs, whose origin is
 * opaque, and are shown only by `<img>`, which runs no script.
 */

const IMAGE_TYPES = new Map([
  ["avif", "image/avif"],
  ["bmp", "image/bmp"],
  ["gif", "image/gif"],
  ["ico", "image/x-icon"],
  ["jpeg", "image/jpeg"],
  ["jpg", "image/jpeg"],
  ["png", "image/png"],
  ["svg", "image/svg+xml"],
  ["webp", "image/webp"],
]);

export function imageType(name: string): string | undefined {
  return IMAGE_TYPES.get(/\.(\w+)$/.exec(name)?.[1]?.toLowerCase() ?? "");
}

export function dataUrl(bytes: Uint8Array, type: string): string {
  return `data:${type};base64,${btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""))}`;
}

/** The start of a file as text, unless it is binary. A character cut short at its end is left out. */
export function textOf(bytes: Uint8Array): string | undefined {
  const utf16 = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()];
  if (!utf16 && bytes.includes(0)) return undefined;
  return new TextDecoder(utf16 ?? "utf-8").decode(bytes, { stream: true });
}
