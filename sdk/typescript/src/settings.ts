import { GlacError } from "./errors.js";

export const DEFAULT_URL = "http://127.0.0.1:7070";

/** A server and the key to it. */
export interface Settings {
  /** With no slash at its end. */
  url: string;
  key: string;
}

export function settingsError(message: string, cause?: unknown): GlacError {
  return new GlacError("invalid_settings", message, cause === undefined ? {} : { cause });
}

/** Gives the one spelling of a server's URL, so that two can be compared. */
export function checkUrl(text: string): string {
  let url: URL | undefined;
  try {
    url = new URL(text);
  } catch {
    // Refused below, with the URLs that parse but are no server's.
  }
  if (url?.username || url?.password) {
    throw settingsError("a server's URL holds no user or password; give the key separately");
  }
  if (!url || !["http:", "https:"].includes(url.protocol) || url.search || url.hash) {
    const quoted = JSON.stringify(text);
    throw settingsError(`${quoted} is not a server's URL; give one such as ${DEFAULT_URL}`);
  }
  return url.origin + url.pathname.replace(/\/+$/, "");
}

export function checkKey(text: string): string {
  const key = text.trim();
  if (!/^[!-~]+$/.test(key)) {
    throw settingsError(
      "the API key is empty or holds spaces or unusual characters; copy it again",
    );
  }
  return key;
}

export function isLoopback(hostname: string): boolean {
  return /^(localhost|127\.\d+\.\d+\.\d+|\[::1\])$/.test(hostname);
}
