// Local files, read and written in pieces.

import { lstat, open, opendir, readlink, realpath, rename, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Bytes } from "../bytes.js";
import { invalidArgument } from "../errors.js";
import type { Disk, LocalEntry, Source } from "../platform.js";

const CHUNK_BYTES = 256 << 10;

export const disk: Disk = { read, walk, save };

function read(path: string): Source {
  let isRegular = true;
  return {
    // A pipe, such as `/dev/stdin`, would give a second attempt only what the first had left.
    get repeatable() {
      return isRegular;
    },
    async *chunks() {
      const file = await open(path);
      try {
        isRegular = (await file.stat()).isFile();
        const buffer = Buffer.allocUnsafeSlow(CHUNK_BYTES);
        for (;;) {
          const { bytesRead } = await file.read(buffer, 0, buffer.length);
          if (bytesRead === 0) return;
          yield buffer.subarray(0, bytesRead);
        }
      } finally {
        await file.close();
      }
    },
  };
}

async function* walk(top: string, relative = ""): AsyncGenerator<LocalEntry, void> {
  const path = relative ? join(top, relative) : top;
  // The path that the caller named is followed, and the symlinks below it are not.
  const stats = await (relative ? lstat(path) : stat(path));
  const mode = (stats.mode & 0o777).toString(8).padStart(4, "0");
  if (stats.isSymbolicLink()) {
    yield { relative, mode, content: { target: await readlink(path) } };
  } else if (stats.isDirectory()) {
    yield { relative, mode, content: { folder: true } };
    for await (const { name } of await opendir(path)) {
      yield* walk(top, relative ? `${relative}/${name}` : name);
    }
  } else if (stats.isFile() || !relative) {
    yield { relative, mode, content: { file: read(path) } };
  } else {
    throw invalidArgument(`${path} is no file, folder or symlink, so it cannot be uploaded`);
  }
}

async function save(path: string, chunks: AsyncIterable<Bytes>): Promise<void> {
  const old = await stat(path).catch(() => undefined);
  if (old && !old.isFile()) {
    throw invalidArgument(`${path} is not a regular file; name the file that is to be written`);
  }
  // A symlink stays one, as it would if the file were written in place.
  const target = old ? await realpath(path) : path;
  const partial = join(dirname(target), `.glac-${crypto.randomUUID()}`);
  const file = await open(partial, "wx", old?.mode);
  try {
    try {
      // `open` has taken the umask's bits away.
      if (old) await file.chmod(old.mode);
      for await (const chunk of chunks) await file.writeFile(chunk);
    } finally {
      await file.close();
    }
    await rename(partial, target);
  } catch (error) {
    await rm(partial, { force: true });
    throw error;
  }
}
