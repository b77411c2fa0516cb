// The webview's side of its link to the extension.

import type { Call, Calls, FromView, Scene, ToView } from "../shared/messages.js";

declare function acquireVsCodeApi(): {
  postMessage(message: FromView): void;
  getState(): object | undefined;
  setState(state: object): void;
};

const EDITOR_PATIENCE_MS = 5000;

export class Stale extends Error {}

const api = acquireVsCodeApi();
const waiting = new Map<number, { resolve: (body: unknown) => void; reject: (error: Error) => void }>();
let lastId = 0;

export function tell(message: FromView): void {
  api.postMessage(message);
}

/** `scene` is the one that the user saw, so that a click on an old row cannot act on a later stop or another run. */
export function call<Name extends keyof Calls>(scene: Scene, name: Name, body: Calls[Name][0]): Promise<Calls[Name][1]> {
  const id = ++lastId;
  tell({ kind: "call", id, stop: scene.stop, call: { name, body } as Call });
  return new Promise((resolve, reject) => {
    waiting.set(id, { resolve: (answer) => resolve(answer as Calls[Name][1]), reject });
  });
}

/**
 * A move to another wave looks like a stop to the editor, which then gives the keyboard to the source file. The next
 * Enter would edit the source, so the view takes the keyboard back.
 */
export async function focusLane(scene: Scene, threadId: number, lane?: number): Promise<void> {
  const holder = document.activeElement;
  const takeBack = () => setTimeout(() => (holder as HTMLElement | null)?.focus());
  if (scene.editorTakesKeyboard && threadId !== scene.focus?.threadId) {
    window.addEventListener("blur", takeBack, { once: true, signal: AbortSignal.timeout(EDITOR_PATIENCE_MS) });
  }
  await call(scene, "focus", { threadId, lane });
}

export function listen(show: (scene: Scene) => void): void {
  window.addEventListener("message", ({ data }: MessageEvent<ToView>) => {
    if (data.kind === "scene") {
      show(data.scene);
      return;
    }
    const caller = waiting.get(data.id);
    waiting.delete(data.id);
    if (data.kind === "answer") caller?.resolve(data.body);
    else caller?.reject(new (data.isStale ? Stale : Error)(data.message));
  });
  tell({ kind: "ready" });
}

/** The view's choices, which the editor keeps with the workspace. */
export function remembered<State extends object>(defaults: State): [State, () => void] {
  const state = { ...defaults, ...api.getState() };
  return [state, () => api.setState(state)];
}
