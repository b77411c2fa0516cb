// The picker behind `${command:pickProcess}`.

import { readFile, readdir, stat } from "node:fs/promises";
import * as vscode from "vscode";

interface Process extends vscode.QuickPickItem {
  pid: string;
}

/** Leaves out the kernel's threads, which have no command line, and what this user could not attach to. */
async function describe(pid: string): Promise<Process[]> {
  const user = process.getuid?.();
  if (user !== 0 && (await stat(`/proc/${pid}`)).uid !== user) return [];
  const command = (await readFile(`/proc/${pid}/cmdline`, "utf8")).replaceAll("\0", " ").trim();
  const name = (await readFile(`/proc/${pid}/comm`, "utf8")).trim();
  return command ? [{ pid, label: name, description: pid, detail: command }] : [];
}

export async function pickProcess(): Promise<string | undefined> {
  const pids = (await readdir("/proc")).filter((name) => /^\d+$/.test(name)).sort((a, b) => Number(b) - Number(a));
  // A process may end while it is read.
  const processes = await Promise.all(pids.map((pid) => describe(pid).catch(() => [])));
  const options = { title: "Attach to a process", matchOnDescription: true, matchOnDetail: true };
  return (await vscode.window.showQuickPick(processes.flat(), options))?.pid;
}
