// The calls that need the operator's key.

import type {
  Account,
  ApiKey,
  CreateAccount,
  CreateApiKey,
  CreatePlan,
  CreateProject,
  Host,
  Plan,
  Project,
  UpdateAccount,
  UpdatePlan,
  UpdateProject,
  Usage,
} from "../generated/schema.js";
import type { Listing } from "../http/listing.js";
import type { ListOptions } from "../http/transport.js";
import type { CallOptions } from "../waiting.js";
import { Resource } from "./resource.js";
import { usageQuery, type UsageOptions } from "./usage.js";

/** The limits that accounts can have. */
export class Plans extends Resource {
  create({ signal, ...body }: CreatePlan & CallOptions): Promise<Plan> {
    return this.transport.call("create_plan", { path: [], body, signal });
  }

  list(options: ListOptions = {}): Listing<Plan> {
    return this.transport.list("list_plans", [], options, (page) => page.plans);
  }

  get(name: string, { signal }: CallOptions = {}): Promise<Plan> {
    return this.transport.call("get_plan", { path: [name], signal });
  }

  update(name: string, { signal, ...body }: UpdatePlan & CallOptions): Promise<Plan> {
    return this.transport.call("update_plan", { path: [name], body, signal });
  }

  delete(name: string, { signal }: CallOptions = {}): Promise<void> {
    return this.transport.delete("delete_plan", { path: [name], signal });
  }
}

/** The owners of projects, each on a plan. */
export class Accounts extends Resource {
  create({ signal, ...body }: CreateAccount & CallOptions): Promise<Account> {
    return this.transport.call("create_account", { path: [], body, signal });
  }

  list(options: ListOptions = {}): Listing<Account> {
    return this.transport.list("list_accounts", [], options, (page) => page.accounts);
  }

  get(name: string, { signal }: CallOptions = {}): Promise<Account> {
    return this.transport.call("get_account", { path: [name], signal });
  }

  update(name: string, { signal, ...body }: UpdateAccount & CallOptions): Promise<Account> {
    return this.transport.call("update_account", { path: [name], body, signal });
  }

  delete(name: string, { signal }: CallOptions = {}): Promise<void> {
    return this.transport.delete("delete_account", { path: [name], signal });
  }
}

/** All the projects of the server. */
export class Projects extends Resource {
  create({ signal, ...body }: CreateProject & CallOptions): Promise<Project> {
    return this.transport.call("create_project", { path: [], body, signal });
  }

  list(options: ListOptions = {}): Listing<Project> {
    return this.transport.list("list_projects", [], options, (page) => page.projects);
  }

  get(id: string, { signal }: CallOptions = {}): Promise<Project> {
    return this.transport.call("get_project", { path: [id], signal });
  }

  update(id: string, { signal, ...body }: UpdateProject & CallOptions): Promise<Project> {
    return this.transport.call("update_project", { path: [id], body, signal });
  }

  async usage(id: string, { signal, ...options }: UsageOptions = {}): Promise<Usage[]> {
    const query = usageQuery(options);
    return (await this.transport.call("get_project_usage", { path: [id], query, signal })).usage;
  }

  delete(id: string, { signal }: CallOptions = {}): Promise<void> {
    return this.transport.delete("delete_project", { path: [id], signal });
  }
}

/** The keys of projects. */
export class Keys extends Resource {
  /** Makes one. Its `key` is in this answer alone. */
  async create(
    project: string,
    { signal, ...body }: CreateApiKey & CallOptions = {},
  ): Promise<ApiKey & { key: string }> {
    for (;;) {
      const made = await this.transport.call("create_key", { path: [project], body, signal });
      if (made.key) return { ...made, key: made.key };
      // The first answer was lost, and with it the only copy of the key.
      await this.delete(project, made.id, { signal });
    }
  }

  list(project: string, options: ListOptions = {}): Listing<ApiKey> {
    return this.transport.list("list_keys", [project], options, (page) => page.keys);
  }

  /** Revokes one, by its id or name. */
  delete(project: string, id: string, { signal }: CallOptions = {}): Promise<void> {
    return this.transport.delete("revoke_key", { path: [project, id], signal });
  }
}

/** The machines that run sandboxes. */
export class Hosts extends Resource {
  list(options: ListOptions = {}): Listing<Host> {
    return this.transport.list("list_hosts", [], options, (page) => page.hosts);
  }

  get(name: string, { signal }: CallOptions = {}): Promise<Host> {
    return this.transport.call("get_host", { path: [name], signal });
  }

  /** Moves its sandboxes away, with their processes. The answer's `sandboxes` have stayed. */
  drain(name: string, { signal }: CallOptions = {}): Promise<Host> {
    return this.transport.call("drain_host", { path: [name], repeat: "harmless", signal });
  }

  /** Lets a lost or drained host back in. */
  readmit(name: string, { signal }: CallOptions = {}): Promise<Host> {
    return this.transport.call("readmit_host", { path: [name], repeat: "harmless", signal });
  }

  /** Forgets a lost or stopped host. */
  remove(name: string, { signal }: CallOptions = {}): Promise<void> {
    return this.transport.delete("remove_host", { path: [name], signal });
  }
}
