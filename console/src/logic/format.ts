/** Quantities and times, as people read them. */

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
const YEAR = 365 * DAY;
export const MIB = 2 ** 20;
export const GIB = 2 ** 30;

const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
const TIME_UNITS = [
  [DAY, "d"],
  [HOUR, "h"],
  [MINUTE, "m"],
  [SECOND, "s"],
] as const;

const whole = new Intl.NumberFormat("en-US");
const rounded = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const fractions = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 2 });
const cents = new Intl.NumberFormat("en-US", { style: "currency", currency: "USD" });

/** A number to three significant digits, or with all of its whole part. */
export function number(value: number): string {
  return value >= 100 ? whole.format(Math.round(value)) : rounded.format(value);
}

export function count(value: number, noun: string, plural = `${noun}s`): string {
  return `${whole.format(value)} ${value === 1 ? noun : plural}`;
}

export function bytes(value: number): string {
  let unit = 0;
  while (value >= 1024 && unit < BYTE_UNITS.length - 1) {
    value /= 1024;
    unit += 1;
  }
  return `${number(value)} ${BYTE_UNITS[unit] ?? ""}`;
}

/** The largest unit and, unless it is zero, the next: `2h 5m`. */
export function duration(ms: number): string {
  for (const [index, [size, unit]] of TIME_UNITS.entries()) {
    if (ms < size) continue;
    const first = `${Math.floor(ms / size)}${unit}`;
    const next = TIME_UNITS[index + 1];
    const rest = next ? Math.floor((ms % size) / next[0]) : 0;
    return next && rest > 0 ? `${first} ${rest}${next[1]}` : first;
  }
  return `${Math.max(0, Math.floor(ms))}ms`;
}

/** A time that is often under a millisecond, to three digits. */
export function latency(ms: number): string {
  return ms < SECOND ? `${number(ms)}ms` : `${number(ms / SECOND)}s`;
}

export function ago(at: number, now: number): string {
  const gap = Math.abs(now - at);
  // The browser's clock and the server's may differ by a little.
  if (gap < 5 * SECOND) return "just now";
  const [largest = ""] = gap < YEAR ? duration(gap).split(" ") : [`${Math.floor(gap / YEAR)}y`];
  return at < now ? `${largest} ago` : `in ${largest}`;
}

/** Sandboxes cost fractions of a cent, which must not all read as $0.00. */
export function usd(value: number): string {
  if (value === 0 || value >= 0.1) return cents.format(value);
  if (value < 0.000001) return "<$0.000001";
  const digits = fractions.format(value);
  return digits.length < "0.00".length ? cents.format(value) : `$${digits}`;
}

const clock = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } as const;
const date = { month: "short", day: "numeric" } as const;
const formatter = (options: Intl.DateTimeFormatOptions): ((at: number) => string) => {
  const format = new Intl.DateTimeFormat("en-US", options);
  return (at) => format.format(at);
};

export const minuteOfDay = formatter(clock);
export const secondOfDay = formatter({ ...clock, second: "2-digit" });
export const localDay = formatter(date);
export const utcDay = formatter({ ...date, timeZone: "UTC" });
export const instant = formatter({ ...date, ...clock, second: "2-digit" });

export function size(limits: { vcpus: number; memory_bytes: number }): string {
  return `${limits.vcpus} vCPU · ${bytes(limits.memory_bytes)}`;
}

export function sentence(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** A command as it would be typed in a shell. */
export function commandLine(command: string | string[]): string {
  if (typeof command === "string") return command;
  const quoted = (word: string) =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
  return command.map(quoted).join(" ");
}
