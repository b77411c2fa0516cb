// The frame of a view: its content, a line for errors, and a notice for when there is nothing to show.

import type { Scene } from "../shared/messages.js";
import { button, make } from "./dom.js";
import { Stale, tell } from "./host.js";

export class Stage {
  private readonly content = make("div", { className: "content" });
  private readonly notice = make("div", { className: "notice", role: "status" });
  private readonly alert = make("div", { className: "alert", role: "alert" });
  readonly element = make("main", {}, this.content, this.notice, this.alert);
  private loads = 0;
  private run = "";

  /** Says why there is nothing to ask for, if that is so. What is still loading is dropped. */
  admits(scene: Scene): boolean {
    this.loads += 1;
    if (scene.run !== this.run) this.say("");
    this.run = scene.run;
    if (scene.phase === "idle") {
      const demo = button("Open the demo project", "", () => tell({ kind: "openDemo" }), "primary");
      this.say("Set a breakpoint in a kernel, and start debugging with Lanescope.", demo);
    } else if (scene.phase === "running") {
      this.explain("running", ["The program is running. Pause it, or wait for a breakpoint."]);
    }
    return scene.phase === "stopped";
  }

  say(...parts: (string | Node)[]): void {
    this.explain("empty", parts);
  }

  private explain(state: string, parts: (string | Node)[]): void {
    this.notice.replaceChildren(...parts.map((part) => make("p", {}, part)));
    this.alert.replaceChildren();
    // During a step the old content stays for a moment, so that it does not flicker.
    if (state === "empty" || this.element.dataset.state !== "empty") this.element.dataset.state = state;
  }

  show(content: HTMLElement): void {
    if (this.content.firstChild !== content) this.content.replaceChildren(content);
    this.notice.replaceChildren();
    this.element.dataset.state = "shown";
  }

  /** Draws what `fetching` gives, unless a later load has begun. */
  load<Body>(fetching: Promise<Body>, draw: (body: Body) => void): void {
    const own = ++this.loads;
    this.element.ariaBusy = "true";
    const settle = (finish: () => void) => {
      if (own !== this.loads) return;
      this.element.ariaBusy = "false";
      finish();
    };
    fetching.then(
      (body) => settle(() => draw(body)),
      (error: unknown) => {
        if (!(error instanceof Stale)) settle(() => this.say(make("span", { className: "error" }, messageOf(error))));
      },
    );
  }

  /** Shows why something that the user asked for failed. */
  act(action: Promise<unknown>, { reportsStale = false } = {}): void {
    this.alert.replaceChildren();
    action.catch((error: unknown) => {
      if (reportsStale || !(error instanceof Stale)) {
        const close = button("×", "Dismiss", () => this.alert.replaceChildren(), "plain");
        this.alert.replaceChildren(make("span", { className: "error" }, messageOf(error)), close);
      }
    });
  }
}

function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
