// Which server to call, and with which key, found as the command line finds them.
//
// Each comes from the first of: the caller, the environment, the file that `glac login` writes,
// the data folder of the local server. A key from a file belongs to the URL beside it and is sent
// to no other.

import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import { parse } from "smol-toml";
import {
  checkKey,
  checkUrl,
  DEFAULT_URL,
  isLoopback,
  type Settings,
  settingsError,
} from "../settings.js";

const LOGIN_VERSION = 1;
const DEFAULT_CONFIG = "/etc/glac/glac.toml";
const DEFAULT_DATA_DIR = "/var/lib/glac";

export function discover(options: Partial<Settings>): Settings {
  const givenUrl = options.url ?? variable("GLAC_API_URL");
  const givenKey = options.key ?? variable("GLAC_API_KEY");
  const url = givenUrl === undefined ? undefined : checkUrl(givenUrl);
  const key = givenKey === undefined ? undefined : checkKey(givenKey);
  if (url && key) return { url, key };

  const login = readLogin();
  if (login && (!url || url === login.url)) return { url: login.url, key: key ?? login.key };

  const folder = dataDir();
  const local = localUrl(folder);
  if (url && !isAlias(url, local)) {
    throw settingsError(
      `there is no key for ${url}; set GLAC_API_KEY, or run \`glac login ${url}\``,
    );
  }
  return { url: local, key: key ?? localKey(folder) };
}

function variable(name: string): string | undefined {
  return process.env[name] || undefined;
}

/** A file's text, or nothing if it fails with one of the codes that are `tolerated`. */
function read(path: string, ...tolerated: string[]): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code && tolerated.includes(code)) return undefined;
    throw settingsError(`cannot read ${path}: ${message}`, error);
  }
}

/** The parser's own complaint would quote a line, which may hold a key. */
function tryToml(text: string): Record<string, unknown> | undefined {
  try {
    return parse(text);
  } catch {
    return undefined;
  }
}

function readLogin(): Settings | undefined {
  const xdg = variable("XDG_CONFIG_HOME");
  const path = join(xdg && isAbsolute(xdg) ? xdg : join(homedir(), ".config"), "glac/client.toml");
  const text = read(path, "ENOENT");
  if (text === undefined) return undefined;
  const { version, url, key } = tryToml(text) ?? {};
  if (version !== LOGIN_VERSION || typeof url !== "string" || typeof key !== "string") {
    const remedy = "run `glac login URL` again, or remove it";
    throw settingsError(`${path} is damaged or from a newer Glac; ${remedy}`);
  }
  return { url: checkUrl(url), key: checkKey(key) };
}

function dataDir(): string {
  const given = variable("GLAC_DATA_DIR");
  if (given) return given;
  const named = variable("GLAC_CONFIG");
  const text = named ? read(named) : read(DEFAULT_CONFIG, "ENOENT", "EACCES");
  const config = tryToml(text ?? "");
  if (!config) throw settingsError(`${named ?? DEFAULT_CONFIG} is not valid TOML`);
  return typeof config.data_dir === "string" ? config.data_dir : DEFAULT_DATA_DIR;
}

function localUrl(folder: string): string {
  const url = new URL(checkUrl(read(join(folder, "url"), "ENOENT", "EACCES") ?? DEFAULT_URL));
  // A server that listens on every address is reached on loopback.
  if (url.hostname === "0.0.0.0") url.hostname = "127.0.0.1";
  if (url.hostname === "[::]") url.hostname = "[::1]";
  return checkUrl(url.href);
}

function localKey(folder: string): string {
  let text: string;
  try {
    text = readFileSync(join(folder, "admin.key"), "utf8");
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const remedy = code === "EACCES" ? "use sudo" : "start a server with `glac serve`";
    const others = "set GLAC_API_URL and GLAC_API_KEY, or run `glac login URL`";
    throw settingsError(`there is no API key (${message}); ${remedy}, ${others}`, error);
  }
  return checkKey(text);
}

/**
 * Whether `given` means the local server. The call then goes to the address that the server wrote
 * down, since `localhost` may also resolve to one where someone else listens.
 */
function isAlias(given: string, local: string): boolean {
  const url = new URL(given);
  const { hostname } = new URL(local);
  if (url.hostname === "localhost" && isLoopback(hostname)) url.hostname = hostname;
  return checkUrl(url.href) === local;
}
