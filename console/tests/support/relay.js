/**
 * A relay on loopback between the browser and the server, which a test can cut.
 *
 * With GLAC_TEST_CONSOLE_DIST set it answers for the console's files from dist/, under the server's
 * own headers, so that a change can be tried without building the server again.
 */

import { once } from "node:events";
import { createReadStream } from "node:fs";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { pipeline } from "node:stream";

function fromDist(url) {
  if (!process.env.GLAC_TEST_CONSOLE_DIST || !url.startsWith("/console")) return undefined;
  const name = /^\/console\/(console\.js|console\.css|icon\.svg)$/.exec(url)?.[1] ?? "index.html";
  return createReadStream(new URL(`../../dist/${name}`, import.meta.url));
}

export async function startRelay(serverUrl) {
  const { hostname: host, port } = new URL(serverUrl);
  const sockets = new Set();
  let isDown = false;

  const relay = createServer((incoming, outgoing) => {
    const { method, url: path, headers } = incoming;
    const file = fromDist(path);
    if (file) delete headers["if-none-match"];
    const onward = request({ host, port, method, path, headers, agent: false }, (answer) => {
      if (file) delete answer.resume().headers["content-length"];
      outgoing.writeHead(answer.statusCode, answer.headers).flushHeaders();
      pipeline(file ?? answer, outgoing, () => undefined);
    });
    onward.on("error", () => outgoing.destroy());
    outgoing.on("close", () => onward.destroy());
    incoming.pipe(onward);
  });
  relay.on("upgrade", ({ url, headers }, socket) => {
    const onward = connect({ host, port });
    const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}\r\n`);
    onward.write(`GET ${url} HTTP/1.1\r\n${lines.join("")}\r\n`);
    pipeline(socket, onward, socket, () => undefined);
  });
  relay.on("connection", (socket) => {
    if (isDown) return socket.destroy();
    sockets.add(socket.on("close", () => sockets.delete(socket)));
  });
  await once(relay.listen(0, "127.0.0.1"), "listening");

  const cut = () => {
    isDown = true;
    for (const socket of sockets) socket.destroy();
  };
  return {
    url: `http://127.0.0.1:${relay.address().port}`,
    /** Breaks every connection, and each new one until `mend`. */
    cut,
    mend: () => (isDown = false),
    close: () => {
      cut();
      relay.close();
    },
  };
}
