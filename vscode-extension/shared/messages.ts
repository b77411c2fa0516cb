// What passes between the extension and its webviews.

import type { Focus, Requests, WatchQuery } from "./protocol.js";

/** All that a view needs in order to know what to ask for. */
export interface Scene {
  run: string;
  /** Names one stop of one run. A call that carries another is refused. */
  stop: string;
  phase: "idle" | "running" | "stopped";
  focus?: Focus;
  expressions: readonly string[];
  /** The setting `debug.focusEditorOnBreak`. */
  editorTakesKeyboard: boolean;
}

export interface Calls extends Omit<Requests, "settings"> {
  copyCsv: [WatchQuery, null];
  saveCsv: [WatchQuery, null];
}

export type Call = { [Name in keyof Calls]: { name: Name; body: Calls[Name][0] } }[keyof Calls];

export type FromView =
  | { kind: "ready" }
  | { kind: "call"; id: number; stop: string; call: Call }
  | { kind: "expressions"; expressions: readonly string[] }
  | { kind: "copy"; text: string }
  | { kind: "openDemo" };

export type ToView =
  | { kind: "scene"; scene: Scene }
  | { kind: "answer"; id: number; body: unknown }
  | { kind: "refusal"; id: number; message: string; isStale: boolean };
