// The manifest against the server's documentation, its version and the extension's own commands.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { test } from "node:test";

interface Key {
  markdownDescription?: string;
  default?: unknown;
}

interface Manifest {
  version: string;
  contributes: {
    commands: { title: string }[];
    debuggers: [
      {
        configurationAttributes: Record<"launch" | "attach", { properties: Record<string, Key | undefined> }>;
        configurationSnippets: { body: { request: "launch" | "attach" } }[];
      },
    ];
  };
}

const read = (path: string) => readFileSync(resolve(__dirname, "../../..", path), "utf8");
const manifest = JSON.parse(read("vscode-extension/package.json")) as Manifest;
const [{ configurationAttributes: schemas, configurationSnippets: snippets }] = manifest.contributes.debuggers;
const keys = { ...schemas.attach.properties, ...schemas.launch.properties };

/** The rows of each table whose headings start with Key, as names and defaults. */
function documented(): Map<string, string> {
  const tables = read("docs/launch.md").match(/^\| Key \|.*\n(\|.*\n)+/gm) ?? [];
  const rows = tables.flatMap((table) => [...table.matchAll(/^\| `(\w+)` \|([^|]*)\|/gm)]);
  return new Map(rows.map(([, name = "", fallback = ""]) => [name, fallback.trim()]));
}

test("the schema has the keys of docs/launch.md and no others, each with a description", () => {
  assert.deepEqual(Object.keys(keys).sort(), [...documented().keys()].sort());
  for (const [name, key] of Object.entries(keys)) assert(key?.markdownDescription, `${name} has no description`);
});

test("the schema has the defaults of docs/launch.md", () => {
  const bare = (text: string) => text.replace(/[`"\s]/g, "");
  const literal = [...documented()].filter(([, fallback]) => /^(`[^`]*`|\d+)$/.test(fallback));
  assert.deepEqual(
    literal.map(([name]) => [name, bare(JSON.stringify(keys[name]?.default ?? null))]),
    literal.map(([name, fallback]) => [name, bare(fallback)]),
  );
});

test("snippets use only keys that their request takes", () => {
  for (const { body } of snippets) {
    const known = ["type", "request", "name", ...Object.keys(schemas[body.request].properties)];
    assert.deepEqual(Object.keys(body).filter((name) => !known.includes(name)), []);
  }
});

test("the extension has the server's version", () => {
  assert.equal(manifest.version, /^version = "(.*)"/m.exec(read("Cargo.toml"))?.[1]);
});

test("the manual names every command", () => {
  const manual = read("docs/vscode.md");
  assert.deepEqual(manifest.contributes.commands.filter(({ title }) => !manual.includes(title)), []);
});
