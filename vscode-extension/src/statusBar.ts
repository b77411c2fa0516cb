// The focused work-item and the run's settings, in the status bar.

import * as vscode from "vscode";
import type { Runs } from "./runs.js";
import { idText } from "./workItems.js";

export function showStatus(context: vscode.ExtensionContext, runs: Runs): void {
  let priority = 10;
  const item = (command: string, name: string) => {
    const created = vscode.window.createStatusBarItem(command, vscode.StatusBarAlignment.Left, priority--);
    Object.assign(created, { name, command: `lanescope.${command}` });
    context.subscriptions.push(created);
    return (text: string | false | undefined, tooltip: string) => {
      Object.assign(created, { text: text === false ? "" : (text ?? ""), tooltip });
      if (text) created.show();
      else created.hide();
    };
  };
  const workItem = item("pickWorkItem", "Focused Work-item");
  const locks = {
    step: item("toggleStepLocking", "Scheduler Locking for Steps"),
    continue: item("toggleContinueLocking", "Scheduler Locking for Continue"),
  };
  const only = item("toggleOnly", "Work-item for Breakpoints");

  const update = () => {
    const run = runs.active?.phase === "idle" ? undefined : runs.active;
    const { lane = 0, workItem: ids } = (run?.phase === "stopped" ? run.focus : undefined) ?? {};
    void vscode.commands.executeCommand("setContext", "lanescope.onWave", ids !== undefined);
    workItem(
      ids && `$(target) Work-item ${idText(ids.global)}, lane ${lane}`,
      `Group ${idText(ids?.group ?? [])}, local id ${idText(ids?.local ?? [])}. Click to focus another work-item.`,
    );
    const settings = run?.settings;
    for (const motion of ["step", "continue"] as const) {
      const isLocked = settings?.schedulerLocking[motion];
      locks[motion](
        settings && (isLocked ? `$(lock) ${motion}: one wave` : `$(unlock) ${motion}: all waves`),
        "Scheduler locking: whether the other waves hold still. Click to change it.",
      );
    }
    only(
      settings && settings.only.length > 0 && `$(filter) Breaks only for ${idText(settings.only)}`,
      "Click to let GPU breakpoints fire for every work-item.",
    );
  };
  context.subscriptions.push(runs.onDidChange(update));
}
