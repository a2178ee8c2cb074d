// The package, for Node.

import { Client, type GlacOptions } from "../client.js";
import { NodePlatform } from "./platform.js";
import { discover } from "./settings.js";

export * from "../exports.js";

/**
 * A client of one Glac server. The `url` and `key` that are not given come from `GLAC_API_URL` and
 * `GLAC_API_KEY`, then from `glac login`, then from the local server's data folder.
 */
export class Glac extends Client {
  constructor(options: GlacOptions = {}) {
    super(new NodePlatform(discover(options)), options);
  }
}
