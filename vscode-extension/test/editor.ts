// code-server with the packaged extension, in Chromium, used as a person would use it.

import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as pause } from "node:timers/promises";
import { type Browser, type Frame, type Locator, type Page, chromium } from "playwright-core";

export const EXTENSION = resolve(__dirname, "../..");
export const ROOT = resolve(EXTENSION, "..");

/** Bounds every wait, so that a hang is a failure. It measures nothing. */
const PATIENCE_MS = 1000 * Number(process.env.LANESCOPE_TEST_PATIENCE ?? 90);
const POLL_MS = 100;

const SETTINGS = {
  "telemetry.telemetryLevel": "off",
  "update.mode": "none",
  "extensions.autoCheckUpdates": false,
  "extensions.autoUpdate": false,
  "extensions.ignoreRecommendations": true,
  "workbench.enableExperiments": false,
  "workbench.startupEditor": "none",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "workbench.reduceMotion": "on",
  "chat.disableAIFeatures": true,
  "remote.autoForwardPorts": false,
  "git.enabled": false,
  "workbench.hover.delay": 100_000,
  "window.autoDetectColorScheme": false,
  "workbench.quickOpen.closeOnFocusLost": false,
  "workbench.tree.enableStickyScroll": false,
  "editor.stickyScroll.enabled": false,
  "editor.minimap.enabled": false,
  "editor.cursorBlinking": "solid",
  "debug.internalConsoleOptions": "neverOpen",
  "debug.toolBarLocation": "docked",
};

/** A page has no event for "shows this", so it is read again until it does. */
export async function eventually<Value>(read: () => Promise<Value> | Value, expected: Value | RegExp): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      const found = await read();
      if (expected instanceof RegExp) assert.match(String(found), expected);
      else assert.deepEqual(found, expected);
      return;
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await pause(POLL_MS);
    }
  }
}

export class Editor {
  readonly home = mkdtempSync(join(tmpdir(), "lanescope-vscode-"));
  page!: Page;
  private server?: ChildProcess;
  private browser?: Browser;
  private origin = "";

  async start(): Promise<void> {
    const prefix = process.env.CODE_SERVER;
    assert(prefix, "vscode-extension/ci runs these tests");
    mkdirSync(join(this.home, "data/User"), { recursive: true });
    writeFileSync(join(this.home, "data/User/settings.json"), JSON.stringify(SETTINGS));
    const env = { ...process.env, EXTENSIONS_GALLERY: "{}", XDG_CONFIG_HOME: this.home, XDG_DATA_HOME: this.home };
    const folders = ["--user-data-dir", join(this.home, "data"), "--extensions-dir", join(this.home, "extensions")];
    const program = [join(prefix, "share/code-server/out/node/entry.js"), ...folders];
    execFileSync(process.execPath, [...program, "--install-extension", join(EXTENSION, "lanescope.vsix")], { env });

    const off = ["telemetry", "update-check", "workspace-trust", "proxy", "getting-started-override"];
    const options = ["--bind-addr", "127.0.0.1:0", "--auth", "none", ...off.map((name) => `--disable-${name}`)];
    const server = spawn(process.execPath, [...program, ...options], { env, detached: true, stdio: ["ignore", "pipe", "ignore"] });
    this.server = server;
    process.once("exit", () => this.endServer());
    for (const signal of ["SIGINT", "SIGTERM"]) process.once(signal, () => process.exit(1));
    createInterface(server.stdout).on("line", (line) => (this.origin ||= /http:\/\/127\.0\.0\.1:\d+/.exec(line)?.[0] ?? ""));

    this.browser = await chromium.launch({
      executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
      args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"],
    });
    const permissions = ["clipboard-read", "clipboard-write"];
    this.page = await this.browser.newPage({ viewport: { width: 1640, height: 860 }, permissions });
    this.page.setDefaultTimeout(PATIENCE_MS);
    await eventually(() => this.origin, /http/);
  }

  /** Opens a folder, or with none an empty window. */
  async open(folder?: string): Promise<void> {
    await this.page.goto(`${this.origin}/?${folder ? `folder=${encodeURIComponent(folder)}` : "ew=true"}`);
    await this.page.locator(".statusbar-item").first().waitFor();
  }

  private endServer(): void {
    const { pid, exitCode, signalCode } = this.server ?? {};
    if (pid && exitCode === null && signalCode === null) process.kill(-pid, "SIGKILL");
    this.server = undefined;
  }

  async close(): Promise<void> {
    await this.browser?.close();
    const ended = this.server?.exitCode === null && once(this.server, "exit");
    this.endServer();
    await ended;
    rmSync(this.home, { recursive: true, force: true, maxRetries: 3 });
  }

  get input(): Locator {
    return this.page.locator(".quick-input-widget input");
  }

  /** Types into the quick input, where `>` starts a command, and takes the entry that holds `label`. */
  async quickOpen(text: string, label: string): Promise<void> {
    const entry = this.page.locator(".quick-input-list .monaco-list-row", { hasText: label }).first();
    await eventually(async () => {
      // The list holds only the commands that were there when it opened, so each try opens it again.
      if (await this.input.isVisible()) await this.input.press("Escape", { timeout: 2000 });
      await this.page.locator(".command-center-center").click({ timeout: 2000 });
      await this.input.fill(text, { timeout: 2000 });
      await entry.waitFor({ timeout: 3000 });
    }, undefined);
    await entry.click({ position: { x: 20, y: 10 } });
  }

  command(title: string): Promise<void> {
    return this.quickOpen(`>${title}`, title);
  }

  debug(configuration: string): Promise<void> {
    return this.quickOpen(`debug ${configuration}`, configuration);
  }

  async showPanel(name: string): Promise<void> {
    await this.page.locator(".part.panel").getByRole("tab", { name }).click();
  }

  async stopDebugging(): Promise<void> {
    await this.command("Debug: Stop");
    await this.page.locator(".statusbar:not(.debugging)").waitFor();
  }

  /** Opens a file of the workspace with the cursor on the line that holds `text`. */
  async goTo(file: string, text: string): Promise<void> {
    const line = readFileSync(file, "utf8").split("\n").findIndex((line) => line.includes(text)) + 1;
    await this.quickOpen(`${file}:${line}`, basename(file));
    await eventually(() => this.status("status.editor.selection"), new RegExp(`Ln ${line},`));
  }

  async status(id: string): Promise<string> {
    return (await this.page.locator(`.statusbar-item[id$="${id}"]`).allInnerTexts()).join().trim();
  }

  /** A row of the Variables view. */
  async variable(name: string): Promise<string | undefined> {
    const rows = await this.page.locator(".debug-variables .expression").allInnerTexts();
    return rows.map((row) => row.split(/\s*=\s*/)).find(([label]) => label === name)?.[1];
  }

  async view(script: "threads" | "laneWatch"): Promise<Frame> {
    const find = async () => {
      for (const frame of this.page.frames()) {
        if (await frame.locator(`html:has(script[src$="/${script}.js"]) main`).count()) return frame;
      }
      return undefined;
    };
    await eventually(async () => (await find()) !== undefined, true);
    return (await find()) ?? assert.fail(`${script} has closed`);
  }

  /** Drags the top of the panel, so that its views have room. */
  async raisePanel(top: number): Promise<void> {
    const box = (await this.page.locator(".part.panel").boundingBox()) ?? assert.fail("there is no panel");
    await this.page.mouse.move(box.x + box.width / 2, box.y - 1);
    await this.page.mouse.down();
    await this.page.mouse.move(box.x + box.width / 2, top, { steps: 2 });
    await this.page.mouse.up();
  }
}
