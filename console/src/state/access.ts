/** Signing in and out. The key stays in this browser: for this tab or, if asked, for good. */

import type { Project } from "glac";
import { SECOND } from "../logic/format.ts";
import { FieldError } from "../logic/values.ts";
import { Cell } from "./cell.ts";
import { hasCode } from "./errors.ts";
import { connect, Session } from "./session.ts";
import { keep, recall } from "./storage.ts";

export type Access =
  | { state: "resuming"; online: boolean }
  | { state: "out"; notice?: string }
  | { state: "in"; session: Session };

const REVOKED = "Your key has been revoked. Sign in with another.";

export const access = new Cell<Access>({ state: "resuming", online: true });

function enter(key: string, project: Project): void {
  access.set({ state: "in", session: new Session(key, project, () => signOut(REVOKED)) });
}

export async function signIn(key: string, remember: boolean): Promise<void> {
  let project;
  try {
    project = await connect(key).project();
  } catch (error) {
    const refuse = (message: string) => new FieldError("key", message);
    if (hasCode(error, "unauthorized"))
      throw refuse("This server does not know that key. It may be mistyped or revoked.");
    if (hasCode(error, "forbidden"))
      throw refuse("That is a sandbox's token. The console needs a project's key.");
    if (hasCode(error, "invalid_settings"))
      throw refuse("A key has no spaces or unusual characters. Copy it again.");
    throw error;
  }
  keep(remember ? "localStorage" : "sessionStorage", "key", key);
  enter(key, project);
}

export function signOut(notice?: string): void {
  if (access.value.state === "in") access.value.session.end();
  keep("sessionStorage", "key", undefined);
  keep("localStorage", "key", undefined);
  access.set({ state: "out", notice });
}

/** Carries on with the key that was kept, if there is one. */
export async function resume(): Promise<void> {
  const key = recall("sessionStorage", "key") ?? recall("localStorage", "key");
  if (key === undefined) return access.set({ state: "out" });
  try {
    enter(key, await connect(key).project());
  } catch (error) {
    if (hasCode(error, "unauthorized")) return signOut(REVOKED);
    access.set({ state: "resuming", online: false });
    setTimeout(() => void resume(), SECOND);
  }
}

/** Signing out of one tab signs out the others that shared its remembered key. */
export function watchOtherTabs(): void {
  addEventListener("storage", ({ key, newValue }) => {
    const shared = recall("sessionStorage", "key") === undefined;
    if (key === "glac.key" && newValue === null && shared) signOut();
  });
}
