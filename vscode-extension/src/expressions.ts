// The expressions of Lane Watch, which are kept with the workspace.

import * as vscode from "vscode";

const KEY = "laneWatch";
/** The most that the server takes in one request. */
const MAX_EXPRESSIONS = 64;

export class Expressions {
  private readonly emitter = new vscode.EventEmitter<void>();
  readonly onDidChange = this.emitter.event;

  constructor(private readonly state: vscode.Memento) {}

  get all(): readonly string[] {
    return this.state.get<string[]>(KEY, []);
  }

  async set(expressions: readonly string[]): Promise<void> {
    const distinct = new Set(expressions.map((expression) => expression.trim()).filter(Boolean));
    if (distinct.size > MAX_EXPRESSIONS) {
      throw new Error(`Lane Watch holds ${MAX_EXPRESSIONS} expressions at most. Remove one first.`);
    }
    const stored = this.state.update(KEY, [...distinct]);
    this.emitter.fire();
    await stored;
  }
}

/** Takes a row of the Variables view, or else the editor's selection or word, or else asks. */
export async function addLaneWatch(
  expressions: Expressions,
  from?: { variable?: { evaluateName?: string } },
): Promise<void> {
  const editor = vscode.window.activeTextEditor;
  const range = editor?.selection.isEmpty
    ? editor.document.getWordRangeAtPosition(editor.selection.active)
    : editor?.selection;
  const expression =
    from?.variable?.evaluateName ??
    (range && editor?.document.getText(range)) ??
    (await vscode.window.showInputBox({ title: "Expression to watch in every lane" }));
  if (expression === undefined) return;
  await expressions.set([...expressions.all, expression]);
  await vscode.commands.executeCommand("lanescope.laneWatch.focus");
}
