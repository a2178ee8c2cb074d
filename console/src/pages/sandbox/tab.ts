import type { Sandbox, SandboxInfo } from "glac";
import type { History } from "../../logic/history.ts";
import type { Loaded } from "../../state/load.ts";

/** What each tab of a sandbox's page is given. */
export interface TabProps {
  sandbox: Sandbox;
  /** Kept up to date, unlike the handle's own. */
  info: SandboxInfo;
  history: Loaded<History>;
}
