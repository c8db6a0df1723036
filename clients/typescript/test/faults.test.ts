/** The client against servers that fail in ways the real one will not on request. */

import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";

import {
  Client,
  InvalidRequest,
  NotAuthenticated,
  RateLimited,
  ServiceUnavailable,
  SetupRequired,
} from "mnemolog";

import { connect, serve } from "./support.js";

const EVENT = { user_id: "u", text: "a secret" };
const problem = (status: number, code: string) =>
  JSON.stringify({ type: `urn:mnemolog:problem:${code}`, status, detail: code });

test("retries are counted, and repeat the request byte for byte", async (t) => {
  const bodies: string[] = [];
  const url = await serve(t, (request, response) => {
    void text(request).then((body) => {
      bodies.push(body);
      response.writeHead(502).end(`<html>${body}</html>`);
    });
  });
  await assert.rejects(
    connect({ url, retries: 2 }).remember(EVENT),
    (error) => error instanceof ServiceUnavailable && !error.message.includes("secret"),
  );
  assert.deepEqual([bodies.length, new Set(bodies).size], [3, 1]);
  await assert.rejects(
    connect({ url }).request("POST /v1/keys", { body: { agent: "a" } }),
    ServiceUnavailable,
  );
  assert.equal(bodies.length, 4);
});

test("a Retry-After beyond the deadline is handed to the caller", async (t) => {
  let tries = 0;
  const url = await serve(t, (_, response) => {
    response.writeHead(429, { "retry-after": tries++ ? "3600" : "0" }).end(problem(429, "rate-limited"));
  });
  await assert.rejects(
    connect({ url }).request("POST /v1/keys", { body: { agent: "a" } }),
    (error) => error instanceof RateLimited && error.retryAfterMs === 3_600_000,
  );
  assert.equal(tries, 2);
});

test("an answer that stalls ends at the time-out, or at the caller's signal", async (t) => {
  const controller = new AbortController();
  const url = await serve(t, (request, response) => {
    response.writeHead(200).write("{");
    if (request.url === "/v1/recall") controller.abort(new Error("enough"));
  });
  await assert.rejects(connect({ url, timeoutMs: 50 }).get("m"), {
    name: "ServiceUnavailable",
    message: /in time/,
  });
  const recall = connect({ url, failOpen: true }).recall({ query: "q" }, { signal: controller.signal });
  await assert.rejects(recall, { message: "enough" });
});

test("failing open goes on without memory, and says so", async (t) => {
  const outages: Error[] = [];
  const url = await serve(t, (request) => request.socket.destroy());
  const client = connect({ url, retries: 0, failOpen: true, onOutage: (error) => outages.push(error) });
  assert.deepEqual((await client.recall({ query: "q" })).degraded, ["service"]);
  assert.equal((await client.remember(EVENT)).status, "unconfirmed");
  const sent = await client.send(Array.from({ length: 1001 }, () => EVENT));
  assert.equal(new Set(sent.filter(({ status }) => status === "unconfirmed").map(({ id }) => id)).size, 1001);
  assert.equal(outages.length, 3);
  await assert.rejects(client.state({ user_id: "u", key: "k" }), ServiceUnavailable);
  await assert.rejects(client.erase({ user_id: "u" }), ServiceUnavailable);
});

test("a batch is halved until a proxy takes it", async (t) => {
  const url = await serve(t, (request, response) => {
    void text(request).then((body) => {
      const { events } = JSON.parse(body) as { events: { id: string }[] };
      if (body.length > 500) response.writeHead(413).end();
      else response.end(JSON.stringify({ results: events.map(({ id }) => ({ id, status: "accepted" })) }));
    });
  });
  const events = [300, 300, 900, 1].map((size, id) => ({ id: String(id), text: "x".repeat(size) }));
  const outcomes = await connect({ url }).send(events);
  assert.deepEqual(
    outcomes.map(({ id, status }) => [id, status].join()),
    ["0,accepted", "1,accepted", "2,rejected", "3,accepted"],
  );
});

test("another server is never taken for an empty memory, and a redirect is not followed", async (t) => {
  const paths: unknown[] = [];
  const url = await serve(t, (request, response) => {
    paths.push(request.url?.split("/v1")[0]);
    response.writeHead(Number(request.url?.slice(1, 4)), { location: "/200" }).end("<html>");
  });
  const state = (status: number) => connect({ url: `${url}/${status}/` }).state({ user_id: "u", key: "k" });
  await assert.rejects(state(404), SetupRequired);
  await assert.rejects(state(307), SetupRequired);
  await assert.rejects(state(200), ServiceUnavailable);
  assert.deepEqual(paths, ["/404", "/307", "/200"]);
  await assert.rejects(
    connect({ url: `${url}/200` })
      .follow()
      .next(),
    SetupRequired,
  );
});

test("bad input is refused before anything is sent", async () => {
  const client = connect({ fetch: () => assert.fail("sent"), retries: 0 });
  const cycle: unknown[] = [];
  cycle.push(cycle);
  for (const value of [NaN, [Infinity], 1n, new Map([[1, 2]]), new Set(), { on: new Date("") }, cycle]) {
    await assert.rejects(client.remember({ user_id: "u", key: "k", value }), InvalidRequest);
  }
  for (const id of ["", "..", "\ud83d"]) await assert.rejects(client.delete(id), InvalidRequest);
  for (const timeoutMs of [0, NaN, Infinity]) assert.throws(() => new Client({ timeoutMs }), InvalidRequest);
  for (const url of ["", "localhost:80", "http://a:b@localhost"])
    assert.throws(() => new Client({ url }), SetupRequired);
  for (const apiKey of ["", "a\nb"]) assert.throws(() => new Client({ apiKey }), NotAuthenticated);
});

test("the feed resumes after a cut, a problem, an outage and silence, with each change once", async (t) => {
  const change = (cursor: number) => `id: ${cursor}\ndata: {"cursor": "${cursor}"}\n\n`;
  const asked: unknown[] = [];
  const url = await serve(t, (request, response) => {
    const turn = asked.push(request.url?.split("=")[1]);
    if (turn === 3) return void response.writeHead(503).end();
    response.writeHead(200, { "content-type": "text/event-stream" });
    if (turn === 1) response.end(`: ping\n\n${change(1)}${change(2).slice(0, -5)}`);
    else if (turn === 2)
      response.end(`${change(2)}event: problem\ndata: ${problem(503, "service-unavailable")}\n\n`);
    else response.write(`event: new\ndata: ?\n\n${change(turn - 1)}`);
  });
  const controller = new AbortController();
  const outages: Error[] = [];
  const client = connect({ url, retries: 0, onOutage: (error) => outages.push(error) });
  const feed = client.follow({ silenceMs: 2000, signal: controller.signal });
  for (const cursor of "1234") assert.equal((await feed.next()).value.cursor, cursor);
  const waiting = feed.next();
  controller.abort(new Error("enough"));
  await assert.rejects(waiting, { message: "enough" });
  assert.deepEqual([asked, outages.length], [[undefined, "1", "2", "2", "3"], 2]);
});
