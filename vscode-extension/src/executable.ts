// Finding the `lanescope` executable, making sure that it suits this extension, and running its commands.

import { execFile } from "node:child_process";
import { homedir } from "node:os";
import * as vscode from "vscode";

interface Outcome {
  /** Null if it did not start, or did not end by itself. */
  status: number | null;
  text: string;
}

const VERSION_PATIENCE_MS = 10_000;
const COMMAND_PATIENCE_MS = 120_000;

function execute(path: string, args: string[], timeout: number): Promise<Outcome> {
  return new Promise((resolve) => {
    const child = execFile(path, args, { timeout, killSignal: "SIGKILL" }, (error, stdout, stderr) => {
      const status = error ? error.code : 0;
      if (typeof status === "number") resolve({ status, text: stdout + stderr });
      else resolve({ status: null, text: error?.killed ? "it did not end" : (status ?? error?.signal ?? "") });
    });
    child.stdin?.end();
  });
}

/** Releases with the same first two numbers speak the same protocol. */
function series(version: string): string {
  return version.split(".").slice(0, 2).join(".");
}

export class Executable {
  constructor(private readonly context: vscode.ExtensionContext) {}

  async find(): Promise<string> {
    const named = vscode.workspace.getConfiguration("lanescope").get<string>("executable", "");
    const path = named ? named.replace(/^~(?=\/)/, homedir) : this.context.asAbsolutePath("bin/lanescope");
    const wanted = series((this.context.extension.packageJSON as { version: string }).version);
    const remedy = named
      ? `Point the setting lanescope.executable at Lanescope ${wanted}, or clear it to use the bundled one.`
      : `Install the extension again, or point the setting lanescope.executable at Lanescope ${wanted}.`;
    const { status, text } = await execute(path, ["--version"], VERSION_PATIENCE_MS);
    if (status === null) throw new Error(`Cannot run ${path} (${text === "ENOENT" ? "no such file" : text}). ${remedy}`);
    const version = /^lanescope (\S+)/.exec(text)?.[1];
    if (version === undefined) throw new Error(`${path} does not answer as Lanescope does. ${remedy}`);
    if (series(version) !== wanted) throw new Error(`${path} is Lanescope ${version}, which does not match. ${remedy}`);
    return path;
  }

  async run(title: string, args: string[]): Promise<Outcome> {
    const path = await this.find();
    const options = { location: vscode.ProgressLocation.Notification, title };
    const outcome = await vscode.window.withProgress(options, () => execute(path, args, COMMAND_PATIENCE_MS));
    if (outcome.status === null) throw new Error(`lanescope ${args.join(" ")} failed: ${outcome.text}`);
    return outcome;
  }
}
