// The extension's side of a webview: its page, the scene that it draws, and its calls to the server.

import * as vscode from "vscode";
import type { Call, FromView, Scene, ToView } from "../shared/messages.js";
import type { Expressions } from "./expressions.js";
import { MovedOn, type Run } from "./run.js";
import type { Runs } from "./runs.js";

function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Nothing inline may run or style, nothing may be fetched, and no string may become markup. */
function page(webview: vscode.Webview, root: vscode.Uri, script: string): string {
  const address = (path: string) => webview.asWebviewUri(vscode.Uri.joinPath(root, path)).toString();
  const own = webview.cspSource;
  const policy = `default-src 'none'; script-src ${own}; style-src ${own}; base-uri 'none'; form-action 'none'`;
  return `<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}; require-trusted-types-for 'script'">
<link rel="stylesheet" href="${address("media/views.css")}">
<script type="module" src="${address(`out/webview/${script}.js`)}"></script>
</head>
<body></body>
</html>`;
}

async function perform(run: Run, { name, body }: Call): Promise<unknown> {
  switch (name) {
    case "devices":
      return run.session.customRequest("lanescope/devices");
    case "laneWatch":
      return run.watch(body);
    case "copyCsv":
      await vscode.env.clipboard.writeText(await run.csv(body));
      vscode.window.setStatusBarMessage("Copied the lanes as CSV", 4000);
      return null;
    case "saveCsv": {
      const text = await run.csv(body);
      const folder = vscode.workspace.workspaceFolders?.[0]?.uri;
      const defaultUri = folder && vscode.Uri.joinPath(folder, "lanes.csv");
      const file = await vscode.window.showSaveDialog({ defaultUri, filters: { CSV: ["csv"] } });
      if (file) await vscode.workspace.fs.writeFile(file, Buffer.from(text));
      return null;
    }
    default:
      return run.ask(name, body);
  }
}

export class View implements vscode.WebviewViewProvider {
  private view?: vscode.WebviewView;
  private pending?: NodeJS.Immediate;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly name: "threads" | "laneWatch",
    private readonly runs: Runs,
    private readonly expressions: Expressions,
  ) {
    const options = { webviewOptions: { retainContextWhenHidden: true } };
    context.subscriptions.push(
      vscode.window.registerWebviewViewProvider(`lanescope.${name}`, this, options),
      runs.onDidChange(() => this.refresh()),
      expressions.onDidChange(() => this.refresh()),
    );
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    const root = this.context.extensionUri;
    const localResourceRoots = ["media", "out/webview"].map((folder) => vscode.Uri.joinPath(root, folder));
    this.view = view;
    view.webview.options = { enableScripts: true, enableForms: false, localResourceRoots };
    view.webview.html = page(view.webview, root, this.name);
    view.webview.onDidReceiveMessage((message: FromView) => {
      this.receive(message).catch((error: unknown) => vscode.window.showErrorMessage(messageOf(error)));
    });
    view.onDidChangeVisibility(() => this.refresh());
    view.onDidDispose(() => (this.view = undefined));
  }

  /** Events that come together give one scene. A hidden view gets none, so it costs a step nothing. */
  private refresh(): void {
    clearImmediate(this.pending);
    this.pending = setImmediate(() => {
      const run = this.runs.active;
      const scene: Scene = {
        run: run?.session.id ?? "",
        stop: run?.stop ?? "",
        phase: run?.phase ?? "idle",
        focus: run?.focus,
        expressions: this.expressions.all,
        editorTakesKeyboard: vscode.workspace.getConfiguration("debug").get("focusEditorOnBreak", true),
      };
      if (this.view?.visible) this.post({ kind: "scene", scene });
    });
  }

  private post(message: ToView): void {
    void this.view?.webview.postMessage(message);
  }

  private async receive(message: FromView): Promise<unknown> {
    switch (message.kind) {
      case "ready":
        this.refresh();
        return undefined;
      case "expressions":
        return this.expressions.set(message.expressions);
      case "copy":
        return vscode.env.clipboard.writeText(message.text);
      case "openDemo":
        return vscode.commands.executeCommand("lanescope.openDemo");
      case "call":
        return this.answer(message.id, message.stop, message.call);
    }
  }

  private async answer(id: number, stop: string, call: Call): Promise<void> {
    try {
      const run = this.runs.active;
      if (run?.stop !== stop) throw new MovedOn();
      this.post({ kind: "answer", id, body: await perform(run, call) });
    } catch (error) {
      this.post({ kind: "refusal", id, message: messageOf(error), isStale: error instanceof MovedOn });
    }
  }
}
