// All of this window's debug runs, and which of them the views show.

import * as vscode from "vscode";
import { type AdapterMessage, Run } from "./run.js";

export class Runs implements vscode.DebugAdapterTrackerFactory {
  private readonly runs = new Map<string, Run>();
  private readonly emitter = new vscode.EventEmitter<void>();
  readonly onDidChange = this.emitter.event;

  constructor(context: vscode.ExtensionContext) {
    context.subscriptions.push(
      this.emitter,
      vscode.debug.registerDebugAdapterTrackerFactory("lanescope", this),
      vscode.debug.onDidChangeActiveDebugSession(() => this.emitter.fire()),
      vscode.debug.onDidTerminateDebugSession((session) => {
        if (this.runs.delete(session.id)) this.emitter.fire();
      }),
      vscode.debug.onDidChangeActiveStackItem((item) => {
        // The editor may name a frame of the stop before. It then names the right one, so a refusal means nothing.
        if (item) this.runs.get(item.session.id)?.select(item).catch(ignore);
      }),
    );
  }

  get active(): Run | undefined {
    return this.runs.get(vscode.debug.activeDebugSession?.id ?? "");
  }

  createDebugAdapterTracker(session: vscode.DebugSession): vscode.DebugAdapterTracker {
    const run: Run = new Run(session, () => {
      if (run === this.active) this.emitter.fire();
    });
    this.runs.set(session.id, run);
    let consoleRequest: number | undefined;
    return {
      onWillReceiveMessage({ seq, arguments: given }: { seq: number; arguments?: { context?: string } }) {
        if (given?.context === "repl") consoleRequest = seq;
      },
      onDidSendMessage(message: AdapterMessage & { request_seq?: number }) {
        run.hear(message);
        // A console command may have changed the settings. Asking fails only if the run has ended meanwhile.
        const followsConsole = consoleRequest !== undefined && message.request_seq === consoleRequest;
        if (followsConsole || message.event === "stopped") run.configure({}).catch(ignore);
      },
    };
  }
}

function ignore(): undefined {
  return undefined;
}
