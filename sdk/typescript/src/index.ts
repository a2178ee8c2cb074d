// The package, for browsers and whatever else has `fetch` and `WebSocket`.

import { BrowserPlatform } from "./browser/platform.js";
import { Client, type GlacOptions } from "./client.js";
import { checkKey, checkUrl, settingsError } from "./settings.js";

export * from "./exports.js";

/** A client of one Glac server. A web page has no settings to find, so it gives `url` and `key`. */
export class Glac extends Client {
  constructor(options: GlacOptions = {}) {
    const { url, key } = options;
    if (url === undefined || key === undefined) {
      throw settingsError("outside Node there are no settings to find; give `url` and `key`");
    }
    super(new BrowserPlatform({ url: checkUrl(url), key: checkKey(key) }), options);
  }
}
