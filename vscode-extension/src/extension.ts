// Registers the debugger, its views and its commands.

import * as vscode from "vscode";
import { openDemo, prepareDemo } from "./demo.js";
import { Executable } from "./executable.js";
import { Expressions, addLaneWatch } from "./expressions.js";
import { pickProcess } from "./processes.js";
import type { Run } from "./run.js";
import { Runs } from "./runs.js";
import { showStatus } from "./statusBar.js";
import { View } from "./view.js";
import { breakForWorkItem, moveLane, pickWorkItem, toggleLocking, toggleOnly } from "./workItems.js";

const VIEWS_SHOWN = "viewsShown";

export async function activate(context: vscode.ExtensionContext): Promise<void> {
  const executable = new Executable(context);
  const expressions = new Expressions(context.workspaceState);
  const runs = new Runs(context);
  new View(context, "threads", runs, expressions);
  new View(context, "laneWatch", runs, expressions);
  showStatus(context, runs);
  registerDebugger(context, executable);

  const run = (): Run => {
    if (!runs.active) throw new Error("Start debugging with Lanescope first.");
    return runs.active;
  };
  const commands: Record<string, (argument?: object) => unknown> = {
    openDemo: () => openDemo(executable),
    doctor: () => showDoctor(executable),
    pickProcess,
    pickWorkItem: () => pickWorkItem(run()),
    nextLane: () => moveLane(run(), 1),
    previousLane: () => moveLane(run(), -1),
    toggleStepLocking: () => toggleLocking(run(), "step"),
    toggleContinueLocking: () => toggleLocking(run(), "continue"),
    toggleOnly: () => toggleOnly(run()),
    breakForWorkItem: (gutter) => breakForWorkItem(run(), gutter),
    addLaneWatch: (variable) => addLaneWatch(expressions, variable),
  };
  context.subscriptions.push(
    ...Object.entries(commands).map(([name, action]) => vscode.commands.registerCommand(`lanescope.${name}`, action)),
    runs.onDidChange(() => {
      // The first stop in a kernel shows where the views are. After that the layout is the user's.
      if (!runs.active?.focus?.workItem || context.workspaceState.get(VIEWS_SHOWN)) return;
      void context.workspaceState.update(VIEWS_SHOWN, true);
      void vscode.commands.executeCommand("lanescope.threads.focus", { preserveFocus: true });
    }),
  );
  await prepareDemo(context.workspaceState, expressions);
}

function registerDebugger(context: vscode.ExtensionContext, executable: Executable): void {
  context.subscriptions.push(
    vscode.debug.registerDebugAdapterDescriptorFactory("lanescope", {
      async createDebugAdapterDescriptor(session) {
        const cwd = session.workspaceFolder?.uri.fsPath;
        return new vscode.DebugAdapterExecutable(await executable.find(), ["dap"], { cwd });
      },
    }),
    vscode.debug.registerDebugConfigurationProvider("lanescope", {
      // With no launch.json, F5 gives an empty configuration. Null makes the editor write and open one.
      resolveDebugConfiguration: (_folder, configuration) => (configuration.request ? configuration : null),
    }),
  );
}

let doctorOutput: vscode.OutputChannel | undefined;

async function showDoctor(executable: Executable): Promise<void> {
  const { text } = await executable.run("Checking this machine", ["doctor"]);
  doctorOutput ??= vscode.window.createOutputChannel("Lanescope Doctor");
  doctorOutput.replace(text);
  doctorOutput.show();
}
