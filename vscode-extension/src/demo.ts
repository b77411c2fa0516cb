// The demo project: writing it, opening it, and leaving it ready for F5.

import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";
import * as vscode from "vscode";
import type { Executable } from "./executable.js";
import type { Expressions } from "./expressions.js";

const CONFIGURATION = "Lanescope demo";
const PREPARED = "demoPrepared";

export async function openDemo(executable: Executable): Promise<void> {
  const folder = await vscode.window.showInputBox({
    title: "Folder for the demo project",
    value: join(homedir(), "lanescope-demo"),
    validateInput: (path) => (isAbsolute(path) ? undefined : "Give an absolute path."),
  });
  if (folder === undefined) return;
  const { status, text } = await executable.run("Building the demo project", ["demo", folder]);
  if (status !== 0) throw new Error(text.slice(Math.max(0, text.lastIndexOf("lanescope:"))).trim());
  const forceNewWindow = vscode.workspace.workspaceFolders !== undefined;
  await vscode.commands.executeCommand("vscode.openFolder", vscode.Uri.file(folder), { forceNewWindow });
}

/** The first time that the demo's folder is open, shows its kernel with a breakpoint and fills Lane Watch. */
export async function prepareDemo(state: vscode.Memento, expressions: Expressions): Promise<void> {
  const folder = vscode.workspace.workspaceFolders?.[0]?.uri;
  const launches = vscode.workspace.getConfiguration("launch", folder).get<{ name?: string }[]>("configurations", []);
  if (!folder || state.get(PREPARED) || !launches.some(({ name }) => name === CONFIGURATION)) return;
  await state.update(PREPARED, true);
  const kernel = await vscode.workspace.openTextDocument(vscode.Uri.joinPath(folder, "transform.cl"));
  const place = kernel.positionAt(kernel.getText().indexOf("// odd elements")).with({ character: 0 });
  await expressions.set(["id", "element"]);
  await vscode.window.showTextDocument(kernel, { selection: new vscode.Range(place, place) });
  vscode.debug.addBreakpoints([new vscode.SourceBreakpoint(new vscode.Location(kernel.uri, place))]);
}
