/** The packed file installs into an empty project, where the examples and the manual's code compile and run. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";

const HERE = join(import.meta.dirname, "..");
const ROOT = join(HERE, "../..");
const EXAMPLES = ["typescript_client.mts", "ai_sdk.mts"];

test("the package works from `npm pack`", (t) => {
  const project = mkdtempSync(join(tmpdir(), "mnemolog-"));
  t.after(() => rmSync(project, { recursive: true }));
  const run = (command: string, ...words: string[]) =>
    execFileSync(command, words, { cwd: project, encoding: "utf8" });
  const lock = JSON.parse(readFileSync(join(HERE, "package-lock.json"), "utf8")) as {
    packages: Record<string, { version: string; resolved?: string }>;
  };
  assert.deepEqual(
    Object.values(lock.packages).filter(({ resolved }) => resolved),
    [],
    "the lock names a registry",
  );
  const locked = (name: string) => `${name}@${lock.packages[`node_modules/${name}`]?.version ?? ""}`;
  const install = (...names: string[]) =>
    run("npm", "install", "--prefer-offline", "--no-audit", "--no-fund", ...names);

  // No `prepack`: it would rebuild the files that the other tests are running.
  const packed = run("npm", "pack", "--ignore-scripts", "--silent", HERE).trim();
  writeFileSync(join(project, "package.json"), "{}");
  install(`./${packed}`, locked("eventsource-parser"));
  assert.equal(
    run("node", "--input-type=module", "-e", 'console.log((await import("mnemolog")).Client.name)'),
    "Client\n",
  );

  install(...["ai", "zod", "@types/node"].map(locked));
  for (const name of EXAMPLES) cpSync(join(ROOT, "examples", name), join(project, name));
  const blocks = readFileSync(join(ROOT, "docs/typescript.md"), "utf8").match(/(?<=^```ts\n).*?(?=^```)/gms);
  writeFileSync(join(project, "manual.mts"), blocks?.join("\n") ?? "");
  const options = ["--strict", "--skipLibCheck", "--module", "nodenext"];
  run(join(HERE, "node_modules/.bin/tsc"), ...options, ...EXAMPLES, "manual.mts");
  assert.match(run("node", "typescript_client.mjs"), /Berlin.*friday has \d+ memories/s);
  assert.match(run("node", "ai_sdk.mjs"), /<memories>.*peanuts.*What shall I cook/s);
  assert.match(run("node", "manual.mjs"), /peanuts/);
});
