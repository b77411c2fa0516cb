// The commands that choose which work-item is shown, which stops, and which waves move.

import * as vscode from "vscode";
import type { Dim3, Settings } from "../shared/protocol.js";
import { MovedOn, type Run } from "./run.js";

export function idText(id: readonly number[]): string {
  return `(${id.join(",")})`;
}

function focusedItem(run: Run): Dim3 {
  const item = run.phase === "stopped" ? run.focus?.workItem : undefined;
  if (!item) throw new Error("No work-item is focused. Stop in a kernel, or select a GPU thread in the Call Stack.");
  return item.global;
}

/** Moving to another wave counts as moving on, so that answer is not an error. */
async function moveFocus(run: Run, to: { lane: number } | { global: number[] }): Promise<void> {
  await run.ask("focus", to).catch((error: unknown) => {
    if (!(error instanceof MovedOn)) throw error;
  });
}

export async function moveLane(run: Run, by: number): Promise<void> {
  const { lane = 0, lanes = 1 } = run.focus ?? {};
  const next = (lane + by + lanes) % lanes;
  // A key that is held down repeats faster than the server's event comes back.
  if (run.focus) run.focus = { ...run.focus, lane: next };
  await moveFocus(run, { lane: next });
}

export async function pickWorkItem(run: Run): Promise<void> {
  const { rows } = await run.ask("laneWatch", { expressions: [], scope: "group", hex: false, start: 0, count: 1024 });
  const group = rows.map(({ global, lane, state }) => ({
    label: idText(global),
    description: `lane ${lane}, ${state}`,
    global: [...global],
  }));
  const picker = vscode.window.createQuickPick<(typeof group)[number] & vscode.QuickPickItem>();
  picker.title = "Focus a work-item";
  picker.placeholder = "Pick one of this group, or type any global id: X, X,Y or X,Y,Z";
  picker.items = group;
  picker.activeItems = group.filter(({ label }) => label === idText(focusedItem(run)));
  picker.onDidChangeValue((text) => {
    const global = /^\(?\d+([, ]+\d+){0,2}\)?$/.test(text.trim()) ? text.match(/\d+/g)?.map(Number) : undefined;
    picker.items = global ? [{ label: idText(global), description: "global id", global, alwaysShow: true }] : group;
  });
  const chosen = await new Promise<number[] | undefined>((resolve) => {
    picker.onDidAccept(() => resolve(picker.selectedItems[0]?.global));
    picker.onDidHide(() => resolve(undefined));
    picker.show();
  });
  picker.dispose();
  if (chosen) await moveFocus(run, { global: chosen });
}

/** From the gutter's menu it is given the line, and otherwise it takes the cursor's. */
export function breakForWorkItem(run: Run, gutter?: { uri?: vscode.Uri; lineNumber?: number }): void {
  const editor = vscode.window.activeTextEditor;
  const uri = gutter?.uri ?? editor?.document.uri;
  const line = gutter?.lineNumber === undefined ? editor?.selection.active.line : gutter.lineNumber - 1;
  if (!uri || line === undefined) throw new Error("Put the cursor on a line of the kernel first.");
  const [x, y, z] = focusedItem(run);
  const isHere = (breakpoint: vscode.Breakpoint) =>
    breakpoint instanceof vscode.SourceBreakpoint &&
    breakpoint.location.uri.toString() === uri.toString() &&
    breakpoint.location.range.start.line === line;
  const condition = `$global.x == ${x} && $global.y == ${y} && $global.z == ${z}`;
  const location = new vscode.Location(uri, new vscode.Position(line, 0));
  vscode.debug.removeBreakpoints(vscode.debug.breakpoints.filter(isHere));
  vscode.debug.addBreakpoints([new vscode.SourceBreakpoint(location, true, condition)]);
}

export async function toggleOnly(run: Run): Promise<void> {
  await run.configure({});
  await run.configure({ only: run.settings?.only.length ? [] : focusedItem(run) });
}

export async function toggleLocking(run: Run, motion: keyof Settings["schedulerLocking"]): Promise<void> {
  await run.configure({});
  await run.configure({ schedulerLocking: { [motion]: !run.settings?.schedulerLocking[motion] } });
}
