// The devices, and how far each dispatch has come.

import type { Scene } from "../shared/messages.js";
import type { Dim3, Dispatch } from "../shared/protocol.js";
import { counted, make } from "./dom.js";
import { call } from "./host.js";

const RUNNING_REFRESH_MS = 1000;

function sizeText([x, y, z]: Dim3): string {
  return (z > 1 ? [x, y, z] : y > 1 ? [x, y] : [x]).join("×");
}

function line({ kernel, ordinal, globalSize, groupSize, groups }: Dispatch): HTMLElement {
  const counts = (["finished", "resident", "waiting"] as const).flatMap((state) => {
    return groups[state] ? [`${groups[state].toLocaleString("en")} ${state}`] : [];
  });
  const bar = make("span", { className: "progress", ariaHidden: "true" });
  for (const state of ["finished", "resident"] as const) {
    const part = bar.appendChild(make("span", { className: state }));
    part.style.width = `${(100 * (groups[state] ?? 0)) / groups.total}%`;
  }
  const [launch, number] = ordinal === undefined ? ["", ""] : [`, launch ${ordinal}`, ` #${ordinal}`];
  const title = `${kernel}${launch}: ${sizeText(globalSize)} work-items in groups of ${sizeText(groupSize)}`;
  const name = make("span", { className: "kernel" }, kernel + number);
  const text = make("span", {}, `${counted(groups.total, "group")}: ${counts.join(", ")}`);
  return make("div", { className: "dispatch", title }, name, bar, text);
}

export class Dispatches {
  readonly element = make("section", { className: "devices", ariaLabel: "Devices and dispatches", tabIndex: 0 });
  private scene?: Scene;
  private timer?: number;

  show(scene: Scene): void {
    if (scene.run !== this.scene?.run || scene.phase === "idle") this.element.replaceChildren();
    this.scene = scene;
    clearTimeout(this.timer);
    if (scene.phase === "stopped") void this.fetch(scene);
    if (scene.phase === "running") this.fetchLater(scene);
  }

  private fetchLater(scene: Scene): void {
    this.timer = setTimeout(() => void this.fetch(scene), RUNNING_REFRESH_MS);
  }

  private async fetch(scene: Scene): Promise<void> {
    // It fails only when the run has moved on or ended, and then another scene follows.
    const answer = await call(scene, "devices", {}).catch(() => undefined);
    if (!answer || scene !== this.scene) return;
    const lines = answer.devices.flatMap(({ id, name }) => [
      make("div", { className: "device" }, `GPU ${id}: ${name}`),
      ...answer.dispatches.filter(({ device }) => device === id).map(line).reverse(),
    ]);
    this.element.replaceChildren(...lines);
    if (scene.phase === "running") this.fetchLater(scene);
  }
}
