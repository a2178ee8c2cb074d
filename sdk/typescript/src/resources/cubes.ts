import { Cube, type CubeSettings, type DeployOptions } from "../cube.js";
import { ApiError, unless } from "../errors.js";
import type {
  CreateApp,
  CreateDeployment,
  Deployment,
  DeploymentApp,
} from "../generated/schema.js";
import type { Listing } from "../http/listing.js";
import type { ListOptions } from "../http/transport.js";
import { checkpointRequest, type WithCheckpointSeconds } from "../sandbox/checkpoint.js";
import type { CallOptions } from "../waiting.js";
import { Resource } from "./resource.js";

export interface DeploymentOptions extends Omit<CreateDeployment, "apps">, DeployOptions {
  /** From 1 to 64, each with all of its settings. */
  apps: WithCheckpointSeconds<DeploymentApp>[];
}

/** Services whose instances come and go with their requests. The API calls them apps. */
export class Cubes extends Resource {
  /**
   * Creates the cube, or makes a version of it with these settings changed. By default it waits
   * until that is serving, or throws `deploy_failed` with the cause.
   */
  async deploy(name: string, options: CubeSettings & DeployOptions = {}): Promise<Cube> {
    const { wait = true, ...settings } = options;
    const { signal } = options;
    let cube = await unless("not_found", this.get(name, { signal }));
    if (!cube) {
      const made = await unless("name_taken", this.create(name, settings));
      if (made && wait) await made.wait({ signal });
      if (made) return made;
      // Another client has made it meanwhile.
      cube = await this.get(name, { signal });
    }
    await cube.deploy(options);
    return cube;
  }

  /** A new cube, never a version. Returns at once, and requests to it wait until it is ready. */
  async create(name: string, { signal, ...settings }: CubeSettings & CallOptions): Promise<Cube> {
    const checkpoint = checkpointRequest(settings.checkpoint);
    const body = { ...settings, checkpoint, name } as CreateApp;
    const info = await this.transport.call("create_app", { path: [], body, signal });
    return new Cube(this.transport, info);
  }

  /** Reads one, by its id or name. */
  async get(id: string, { signal }: CallOptions = {}): Promise<Cube> {
    return new Cube(this.transport, await this.transport.call("get_app", { path: [id], signal }));
  }

  list(options: ListOptions = {}): Listing<Cube> {
    return this.transport.list("list_apps", [], options, (page) =>
      page.apps.map((info) => new Cube(this.transport, info)),
    );
  }
}

/** Changes to several cubes: all of them, or none. */
export class Deployments extends Resource {
  /** By default it waits, as `wait` does. */
  async create({ signal, wait = true, ...fields }: DeploymentOptions): Promise<Deployment> {
    const apps = fields.apps.map((app) => ({
      ...app,
      checkpoint: checkpointRequest(app.checkpoint),
    }));
    const body = { ...fields, apps };
    const deployment = await this.transport.call("create_deployment", { path: [], body, signal });
    return wait ? this.wait(deployment.id, { signal }) : deployment;
  }

  get(id: string, { signal }: CallOptions = {}): Promise<Deployment> {
    return this.transport.call("get_deployment", { path: [id], signal });
  }

  /** Waits until it is over, and throws `deploy_failed` if it was undone. */
  async wait(id: string, { signal }: CallOptions = {}): Promise<Deployment> {
    const query = { wait: true };
    const found = await this.transport.call("get_deployment", { path: [id], query, signal });
    if (found.status !== "failed") return found;
    const message = `deployment ${found.name ?? id} failed (${found.failure_code}): ${found.failure}`;
    throw new ApiError("deploy_failed", message);
  }
}
