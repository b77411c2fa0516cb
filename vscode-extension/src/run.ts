// One debug run as the views see it: whether it is stopped, where the focus is, and requests that cannot be stale.

import type * as vscode from "vscode";
import type { Scene } from "../shared/messages.js";
import type { Focus, LanePage, Requests, Settings, WatchQuery } from "../shared/protocol.js";
import { Changes } from "./changes.js";

const RESUMING = new Set(["continue", "next", "stepIn", "stepOut", "stepBack", "reverseContinue", "restart"]);

export class MovedOn extends Error {
  constructor() {
    super("The program has moved on.");
  }
}

export interface AdapterMessage {
  event?: string;
  command?: string;
  success?: boolean;
  body?: Partial<Focus> & { reason?: string; areas?: string[] };
}

export class Run {
  phase: Scene["phase"] = "running";
  focus?: Focus;
  settings?: Settings;
  /** The frame that is selected in the Call Stack. With none, the server takes the top of the focused thread. */
  private frameId?: number;
  private editorHasFrame = false;
  private selections = 0;
  private moves = 0;
  private readonly changes = new Changes();

  constructor(
    readonly session: Pick<vscode.DebugSession, "id" | "customRequest">,
    private readonly changed: () => void,
  ) {}

  get stop(): string {
    return `${this.session.id}/${this.moves}`;
  }

  /** Takes each message from the server, before the editor acts on it. */
  hear({ event, command = "", success, body }: AdapterMessage): void {
    const resumes = success === true && RESUMING.has(command);
    if (resumes || event === "continued" || event === "terminated") {
      this.move(event === "terminated" ? "idle" : "running");
      this.changed();
    } else if (event === "stopped") {
      this.move("stopped");
      if (body?.reason !== "focus") this.changes.nextStop();
    } else if (event === "lanescope/focusChanged") {
      if (body?.threadId !== this.focus?.threadId) this.frameId = undefined;
      this.focus = body as Focus;
      this.changed();
    } else if (event === "invalidated") {
      if (body?.areas?.includes("stacks")) this.frameId = undefined;
      this.changed();
    } else if (success === true && command === "writeMemory") {
      this.changed();
    }
  }

  private move(phase: Scene["phase"]): void {
    this.phase = phase;
    this.moves += 1;
    this.editorHasFrame = false;
    this.frameId = undefined;
  }

  /** Follows a click in the Call Stack, which the server does not hear of. The latest one wins. */
  async select(item: { threadId: number; frameId?: number }): Promise<void> {
    const own = ++this.selections;
    // On its way to a stop's frame, the editor selects the thread that it is leaving.
    if (item.frameId === undefined && (!this.editorHasFrame || item.threadId === this.focus?.threadId)) return;
    this.editorHasFrame = true;
    const frameId = item.frameId ?? (await this.topFrame(item.threadId));
    while (own === this.selections && frameId !== this.frameId) {
      const known = this.focus;
      const focus = await this.request<Focus>("lanescope/focus", { frameId });
      // Events overtake answers, so after one the answer may name the lane before.
      if (own !== this.selections || known !== this.focus) continue;
      // With `nonStop`, this thread may be stopped while the one that was shown runs.
      [this.focus, this.frameId, this.phase] = [focus, frameId, "stopped"];
      this.changed();
    }
  }

  private async topFrame(threadId: number): Promise<number | undefined> {
    const stack = await this.request<{ stackFrames: { id: number }[] }>("stackTrace", { threadId, levels: 1 });
    return stack.stackFrames[0]?.id;
  }

  ask<Name extends keyof Requests>(name: Name, body: Requests[Name][0]): Promise<Requests[Name][1]> {
    return this.request(`lanescope/${name}`, { ...body, frameId: this.frameId });
  }

  async watch(query: Requests["laneWatch"][0]): Promise<LanePage> {
    return this.changes.mark(await this.ask("laneWatch", query), query.hex);
  }

  async csv(query: WatchQuery): Promise<string> {
    const [count, parts] = [16_384, [] as string[]];
    const fixed = { ...query, count, csv: true, frameId: this.frameId };
    for (let start = 0, total = 1; start < total; start += count) {
      const page = await this.request<{ total: number; csv: string }>("lanescope/laneWatch", { ...fixed, start });
      parts.push(page.csv);
      total = page.total;
    }
    return parts.join("");
  }

  /** Settings outlast a stop, so their answer is never stale. */
  async configure(wanted: Requests["settings"][0]): Promise<void> {
    const settings = (await this.session.customRequest("lanescope/settings", wanted)) as Settings;
    if (JSON.stringify(settings) === JSON.stringify(this.settings)) return;
    this.settings = settings;
    this.changed();
  }

  /** An answer or a refusal that belongs to an earlier stop becomes `MovedOn`. */
  private async request<Body>(command: string, body: object): Promise<Body> {
    const moves = this.moves;
    const [outcome] = await Promise.allSettled([this.session.customRequest(command, body)]);
    if (moves !== this.moves) throw new MovedOn();
    if (outcome.status === "rejected") throw outcome.reason;
    return outcome.value as Body;
  }
}
