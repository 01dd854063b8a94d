// Sellers on other people's unmodified middlewares. One loopback server gives each request to the seller that its Host
// header names, and prints its port. The arguments are the facilitator's URL and the payee of each seller, as JSON.
import { randomBytes } from "node:crypto";
import { EventEmitter, once } from "node:events";
import { createServer } from "node:http";
import { setTimeout as work } from "node:timers/promises";

import { getRequestListener } from "@hono/node-server";
import { HTTPFacilitatorClient, x402ResourceServer } from "@x402/core/server";
import { ExactEvmScheme } from "@x402/evm/exact/server";
import { paymentMiddleware as expressPaywall } from "@x402/express";
import { declareDiscoveryExtension } from "@x402/extensions/bazaar";
import {
  createSIWxResourceServerExtension,
  declareSIWxExtension,
  InMemorySIWxStorage,
} from "@x402/extensions/sign-in-with-x";
import { paymentMiddleware as honoPaywall } from "@x402/hono";
import express from "express";
import { Hono } from "hono";
import { streamSSE } from "hono/streaming";
import { evm, Mppx } from "mppx/hono";
import { getAddress } from "viem";
import { paymentMiddleware as version1Paywall } from "x402-express";

const facilitator = process.argv[2];
const payees = JSON.parse(process.argv[3]);
// Without a URL, the middlewares would call a public facilitator.
if (new URL(facilitator).hostname !== "127.0.0.1") throw new Error("The facilitator must be on loopback.");

const NETWORK = "eip155:8453";
const GOODS = { goods: "delivered" };
const DOWNLOAD = "https://files.example.com/goods.zip";
const ORDER = {
  type: "object",
  required: ["to"],
  properties: { to: { type: "object", required: ["city"], properties: { city: { type: "string" } } } },
};
// In UTF-8 this fits into Node's 16 kB of request headers. With \u escapes it does not.
const IN_CHINESE = { properties: { city: { type: "string", description: "城市的名称".repeat(600) } } };
const GATEWAY = { name: "GatewayWalletBatched", version: "1", verifyingContract: `0x${"7".repeat(40)}` };
const SIGN_IN = { statement: "By signing in, you accept our terms.", expirationSeconds: 300 };

// A stream holds back its last event until a test asks the host `release.example.com` for anything.
const releases = new EventEmitter();

async function story(stream) {
  const released = once(releases, "release");
  await stream.writeSSE({ data: "first" });
  await released;
  await stream.writeSSE({ data: "last" });
}

/** A new deposit address for each quote. A paid request is held to the address that it was given. */
function depositAddresses() {
  const issued = new Set();
  return ({ paymentHeader }) => {
    const paid = paymentHeader && JSON.parse(Buffer.from(paymentHeader, "base64")).accepted.payTo;
    const address = issued.has(paid) ? paid : getAddress(`0x${randomBytes(20).toString("hex")}`);
    issued.add(address);
    return address;
  };
}

/** The arguments of the official middlewares. */
function official(name) {
  const payTo = payees[name];
  const offer = { scheme: "exact", network: NETWORK, price: "$0.01", payTo };
  const order = { bodyType: "json", input: { to: { city: "Oslo" } }, inputSchema: ORDER, output: { example: GOODS } };
  const routes = {
    "GET /item": { accepts: offer },
    "GET /download": { accepts: offer },
    "GET /slow": { accepts: offer },
    "POST /order": { accepts: offer, extensions: declareDiscoveryExtension(order) },
    "GET /chinese": { accepts: offer, extensions: declareDiscoveryExtension({ inputSchema: IN_CHINESE }) },
    "GET /broken": { accepts: [{ ...offer, extra: { paymentFlow: "upfront" } }, offer] },
    "GET /gateway": { accepts: [{ ...offer, price: "$0.005", extra: GATEWAY }, offer] },
    "GET /deposit": { accepts: { ...offer, payTo: depositAddresses() } },
    "GET /book": { accepts: offer, extensions: declareSIWxExtension(SIGN_IN) },
    "GET /sequel": { accepts: offer, extensions: declareSIWxExtension() },
  };
  const server = new x402ResourceServer(new HTTPFacilitatorClient({ url: facilitator }));
  const signIn = { origin: `https://${name}.example.com`, storage: new InMemorySIWxStorage() };
  server.register(NETWORK, new ExactEvmScheme()).registerExtension(createSIWxResourceServerExtension(signIn));
  return [routes, server];
}

function version1(payTo) {
  const offer = { network: "base", price: "$0.01" };
  const routes = { "POST /order": { ...offer, config: { inputSchema: ORDER } }, "GET /*": offer };
  return version1Paywall(payTo, routes, { url: facilitator });
}

function mppx(recipient) {
  const method = evm.charge({ currency: evm.assets.base.USDC, recipient, x402: { facilitator } });
  const seller = Mppx.create({ methods: [method], realm: "example.com", secretKey: randomBytes(32).toString("hex") });
  return seller.evm.charge({ amount: "0.01" });
}

function onExpress(paywall) {
  const app = express().use(paywall, express.json());
  app.post("/order", (request, response) => response.json(request.body));
  app.get("/download", (_, response) => response.redirect(DOWNLOAD));
  app.get("/broken", (_, response) => response.status(500).json({ error: "The model is down." }));
  app.get("/slow", async (request, response) => response.json(await work(Number(request.query.ms), GOODS)));
  return app.get("/:name", (_, response) => response.json(GOODS));
}

function onHono(paywall) {
  const app = new Hono().use(paywall);
  app.post("/order", async (c) => c.json(await c.req.json()));
  app.get("/download", (c) => c.redirect(DOWNLOAD));
  app.get("/broken", (c) => c.json({ error: "The model is down." }, 500));
  app.get("/story", (c) => streamSSE(c, story));
  return getRequestListener(app.get("/:name", (c) => c.json(GOODS)).fetch);
}

const sellers = {
  express: onExpress(expressPaywall(...official("express"))),
  hono: onHono(honoPaywall(...official("hono"))),
  version1: onExpress(version1(payees.version1)),
  mppx: onHono(mppx(payees.mppx)),
  release: (_, response) => response.end(String(releases.emit("release"))),
};
const server = createServer((request, response) => sellers[request.headers.host.split(".")[0]](request, response));
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
// The tests hold standard input open, so this process never outlives them.
process.stdin.resume().on("end", () => process.exit());
