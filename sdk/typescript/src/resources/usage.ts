import { invalidArgument } from "../errors.js";
import type { Query } from "../http/request.js";
import type { CallOptions } from "../waiting.js";

export interface UsageOptions extends CallOptions, Pick<Query<"get_usage">, "group_by"> {
  /** Default: the beginning of the month, in UTC. */
  from?: Date | string;
  /** Default: now. */
  to?: Date | string;
}

export function usageQuery({ from, to, ...rest }: UsageOptions): Query<"get_usage"> {
  return { ...rest, from: timestamp("from", from), to: timestamp("to", to) };
}

function timestamp(name: string, time?: Date | string): string | undefined {
  if (!(time instanceof Date)) return time;
  if (Number.isNaN(time.getTime())) throw invalidArgument(`\`${name}\` is an invalid Date`);
  return time.toISOString();
}
