// What the package gives on every platform, beside its `Glac`.

/// <reference lib="esnext.disposable" preserve="true" />

export type { Bytes } from "./bytes.js";
export type { GlacOptions, RunOnceOptions } from "./client.js";
export type { Content } from "./content.js";
export type { Cube, CubeSettings, DeployOptions, LogFilter } from "./cube.js";
export { ApiError, AuthError, ConnectionError, GlacError, NotFoundError } from "./errors.js";
export type * from "./generated/schema.js";
export type { Listing } from "./http/listing.js";
export type { ListOptions } from "./http/transport.js";
export type { DeploymentOptions } from "./resources/cubes.js";
export type { EventFilter } from "./resources/events.js";
export type { Archive, PullOptions } from "./resources/images.js";
export type { SandboxFilter } from "./resources/sandboxes.js";
export type { UsageOptions } from "./resources/usage.js";
export type {
  Agent,
  AgentEvent,
  AgentName,
  AgentOptions,
  AgentResult,
  AgentRun,
  AgentRunOptions,
} from "./sandbox/agent.js";
export type { WithCheckpointSeconds } from "./sandbox/checkpoint.js";
export type { CodeOptions, Contexts, Display, Execution } from "./sandbox/code.js";
export type { Command, InputOptions, ResultOptions } from "./sandbox/command.js";
export type { Commands, RunOptions } from "./sandbox/commands.js";
export { type ClickOptions, Desktop, type ScrollDirection } from "./sandbox/desktop.js";
export type {
  FileOptions,
  Files,
  ModeOptions,
  ReadOptions,
  WriteOptions,
} from "./sandbox/files.js";
export type { Output, OutputOptions } from "./sandbox/output.js";
export type { BytesResult, CommandOptions, OutputCallbacks } from "./sandbox/run.js";
export type { Sandbox, TerminalOptions, UrlOptions } from "./sandbox/sandbox.js";
export type { AttachOptions, Terminal } from "./sandbox/terminal.js";
export type { CallOptions } from "./waiting.js";
