// Connections to one server: kept between calls, and made through a proxy if the environment says.

import http from "node:http";
import { getProxyForUrl } from "proxy-from-env";
import { isLoopback, settingsError } from "../settings.js";

/** Calls have no deadline, since a command may run for days. Keepalive finds a dead peer. */
export const KEEPALIVE_MS = 15_000;

export interface Route {
  agent: http.Agent;
  request: typeof http.request;
}

/** TLS and the proxy agents are loaded only if they are needed, as they cost time and memory. */
export async function routeTo(url: URL): Promise<Route> {
  const isSecure = url.protocol === "https:";
  const { Agent, request } = isSecure ? await import("node:https") : http;
  const options = { keepAlive: true, keepAliveMsecs: KEEPALIVE_MS };
  const proxy = isLoopback(url.hostname) ? "" : getProxyForUrl(url.href);
  if (!proxy) return { agent: new Agent(options), request };

  if (!/^https?:/i.test(proxy) || !URL.canParse(proxy)) {
    const remedy = `give an http or https URL, or add ${url.hostname} to NO_PROXY`;
    throw settingsError(`the environment names a proxy that cannot be used; ${remedy}`);
  }
  const ProxyAgent = isSecure
    ? (await import("https-proxy-agent")).HttpsProxyAgent
    : (await import("http-proxy-agent")).HttpProxyAgent;
  return { agent: new ProxyAgent(proxy, options), request };
}
