// Drives a server through every tool with an official client.
// Usage: node drive.js sdk|client SERVER, in a sandbox's flake and environment.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";

const [flavour, command] = process.argv.slice(2);
const stateless = flavour === "client";
const { Client } = await import(stateless ? "@modelcontextprotocol/client" : "@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = await import(stateless ? "@modelcontextprotocol/client/stdio" : "@modelcontextprotocol/sdk/client/stdio.js");

const client = new Client({ name: "test", version: "1" }, stateless ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {});
await client.connect(new StdioClientTransport({ command, env: process.env }));
assert.equal((await client.listTools()).tools.length, 7);

const progress = [];
async function call(name, args, status = "ok") {
  const request = { name, arguments: { mode: "home-manager", ...args } };
  const options = { onprogress: ({ message }) => progress.push(message) };
  const result = await (stateless ? client.callTool(request, options) : client.callTool(request, undefined, options));
  const envelope = JSON.parse(result.content[0].text);
  assert.equal(envelope.status, status, result.content[0].text);
  assert.equal(result.isError, status !== "ok");
  return envelope;
}

assert.equal((await call("eval_config", { attr: "home.username" })).value, "alice");
assert.equal((await call("eval_config", { attr: ["home.username", "home.file"] })).results.length, 2);
assert.equal((await call("locate_option", { attr: "home.packages" })).definitions[0].line, 4);
await call("build", { flake_url: "." }, "invalid_argument");
assert.equal((await call("check", { level: "dry-build" })).would_build.count, 5);
const { store_path: first } = await call("build");
assert.ok(progress.includes("building hello-2.12.1"), progress.join());
assert.equal((await call("switch")).current_generation, first);

writeFileSync("home.nix", readFileSync("home.nix", "utf8").replace("pkgs.hello", "pkgs.ripgrep"));
assert.deepEqual((await call("diff")).packages.added, [{ name: "ripgrep", version: "14.1.1" }]);
assert.equal((await call("switch", { validate: true })).rollback_generation, first);
assert.equal((await call("generations", { action: "rollback", generation: first })).current_generation, first);
assert.deepEqual((await call("generations")).generations.map((g) => g.current), [false, true]);
await client.close();
console.log("all seven tools answered");
