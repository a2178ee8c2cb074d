/** What every call takes, beside the API's own fields. */
export interface CallOptions {
  /** Stops the call, which then throws the signal's reason. What the server has begun carries on. */
  signal?: AbortSignal;
}

/** Waits for `promise`, unless the signal comes first. */
export async function until<T>(promise: Promise<T>, signal?: AbortSignal): Promise<T> {
  if (!signal) return promise;
  const { promise: aborted, resolve: stop } = deferred();
  if (signal.aborted) stop();
  signal.addEventListener("abort", stop);
  try {
    await Promise.race([promise, aborted]);
  } finally {
    signal.removeEventListener("abort", stop);
  }
  signal.throwIfAborted();
  return promise;
}

export async function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  const { promise, resolve } = deferred();
  const timer = setTimeout(resolve, ms);
  try {
    await until(promise, signal);
  } finally {
    clearTimeout(timer);
  }
}

export interface Deferred {
  promise: Promise<void>;
  resolve: () => void;
}

export function deferred(): Deferred {
  let resolve!: () => void;
  const promise = new Promise<void>((settle) => (resolve = () => settle()));
  return { promise, resolve };
}
