// A seller on the official middleware for x402 version 1, which takes USDC on Solana.
import express from "express";
import { paymentMiddleware } from "x402-express";

const [facilitator, payee] = process.argv.slice(2);
// Without a URL, the middleware would call a public facilitator.
if (new URL(facilitator).hostname !== "127.0.0.1") throw new Error("The facilitator must be on loopback.");

const app = express()
  .use(paymentMiddleware(payee, { "GET /item": { price: "$0.01", network: "solana" } }, { url: facilitator }))
  .get("/item", (_, response) => response.json({ goods: "delivered" }));
const server = app.listen(0, "127.0.0.1", () => console.log(server.address().port));
// The tests hold standard input open, so this process never outlives them.
process.stdin.resume().on("end", () => process.exit());
