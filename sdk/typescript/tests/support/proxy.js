// A proxy in front of the test server, which records requests and breaks those that it is told to.

import http from "node:http";
import net from "node:net";
import { Glac } from "glac";
import { serve, setting } from "./common.js";

const target = new URL(setting("GLAC_API_URL"));

/** The server never sees the request. */
export const cutBefore = ({ request }) => request.socket.destroy();

/** The server carries the request out, and its answer is lost. */
export const cutAfter = ({ request, forward }) =>
  forward((answer) => answer.resume().on("end", () => request.socket.destroy()));

/** The answer stops after this many bytes of its body. */
export const cutAfterBytes =
  (count) =>
  ({ response, forward }) =>
    forward(async (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      let left = count;
      for await (const chunk of answer) {
        await new Promise((done) => response.write(chunk.subarray(0, left), done));
        if ((left -= chunk.length) <= 0) break;
      }
      response.socket?.end();
    });

export const refuse =
  (seconds = 0) =>
  ({ request, response }) => {
    const error = { code: "no_capacity", message: "the host is full", retryable: true };
    request.resume().on("end", () => {
      response.writeHead(503, { "retry-after": seconds }).end(JSON.stringify({ error }));
    });
  };

export async function startProxy(t, options) {
  const seen = [];
  const plans = [];
  const tunnels = new Set();

  const { server, url, close } = await serve((request, response) => {
    const record = { line: `${request.method} ${request.url}`, headers: request.headers };
    seen.push(record);
    const forward = (onAnswer) => {
      const { method, url: path, headers } = request;
      const onward = http.request(target, { method, path, headers }, (answer) => {
        record.status = answer.statusCode;
        onAnswer(answer.on("error", () => response.destroy()));
      });
      request.pipe(onward.on("error", () => response.destroy()));
      response.on("close", () => response.writableFinished || onward.destroy());
    };
    const plan = plans.find(({ pattern, faults }) => faults.length && pattern.test(record.line));
    if (plan) return plan.faults.shift()({ request, response, forward });
    forward((answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.pipe(response);
    });
  });

  server.on("upgrade", (request, client) => {
    const record = { line: `GET ${request.url}`, headers: request.headers };
    seen.push(record);
    const onward = net.connect(target.port, target.hostname);
    const headers = Object.entries(request.headers).map(([name, value]) => `${name}: ${value}\r\n`);
    onward.write(`${record.line} HTTP/1.1\r\n${headers.join("")}\r\n`);
    onward.once("data", (head) => (record.status = Number(head.toString().split(" ")[1])));
    for (const [one, other] of [
      [client, onward],
      [onward, client],
    ]) {
      tunnels.add(one);
      one.on("error", () => other.destroy()).pipe(other);
    }
  });

  const cutSockets = () => tunnels.forEach((socket) => socket.destroy());
  t.after(() => {
    close();
    cutSockets();
  });
  return {
    url,
    glac: new Glac({ url, key: setting("GLAC_API_KEY"), ...options }),
    cutSockets,
    /** The next requests whose method and path match meet these faults, one each. */
    plan: (pattern, ...faults) => plans.push({ pattern, faults }),
    seen: (pattern = /./) => seen.filter(({ line }) => pattern.test(line)),
  };
}
