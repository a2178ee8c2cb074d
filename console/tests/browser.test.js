// One process for all the tests in a browser, so that they share Chromium and one booted template.

import "./browser/access.js";
import "./browser/cubes.js";
import "./browser/sandboxes.js";
import "./browser/terminal.js";
import "./browser/files.js";
import "./browser/commands.js";
import "./browser/links.js";
import "./browser/copies.js";
import "./browser/storage.js";
import "./browser/looking.js";
import "./browser/usage.js";
import "./browser/hosts.js";
import "./browser/shell.js";
import { runAll } from "./support/suite.js";

await runAll();
