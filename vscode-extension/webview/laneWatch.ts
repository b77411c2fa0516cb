// Lane Watch: its toolbar, and the choice between the table, the heat map and the picture.

import type { Scene } from "../shared/messages.js";
import type { Scope } from "../shared/protocol.js";
import { button, choice, field, make } from "./dom.js";
import { call, listen, remembered, tell } from "./host.js";
import { PictureView } from "./picture.js";
import { Stage } from "./stage.js";
import { WatchTable } from "./watchTable.js";

const MODES = { table: "Table", heat: "Heat map", picture: "Picture" };
const SCOPES: Record<Scope, string> = { wave: "Wave", group: "Group", resident: "All waves" };
const SPREADS: Record<Scope, string> = { wave: "$lanes", group: "$workgroup", resident: "$resident" };

interface Choices {
  mode: keyof typeof MODES;
  scope: Scope;
  hex: boolean;
  /** The expression of the heat map. */
  heated: string;
  buffer: string;
  columns: string;
}

const [choices, remember] = remembered<Choices>({
  mode: "table",
  scope: "wave",
  hex: false,
  heated: "",
  buffer: "",
  columns: "",
});
const stage = new Stage();
const [table, picture] = [new WatchTable(stage, load), new PictureView(stage)];
let latest: Scene | undefined;

function change(wanted: Partial<Choices>): void {
  Object.assign(choices, wanted);
  remember();
  load();
}

const adder = field("Add an expression", "Add an expression");
adder.onkeydown = ({ key }) => {
  if (key !== "Enter" || !latest) return;
  tell({ kind: "expressions", expressions: [...latest.expressions, adder.value] });
  adder.value = "";
};
const heated = make("select", { ariaLabel: "Expression to show", className: "wide" });
heated.onchange = () => change({ heated: heated.value });
const buffer = field("Buffer to show", "A buffer, such as out or p@4096", choices.buffer);
buffer.onchange = () => change({ buffer: buffer.value.trim() });
const columns = field("Elements in a row", "Columns", choices.columns);
columns.className = "short";
columns.onchange = () => change({ columns: columns.value.trim() });
const scope = choice("Lanes to show", SCOPES, choices.scope, (scope) => change({ scope }));
const hex = button("Hex", "Show integers in hex", () => change({ hex: !choices.hex }));
const exporter = (text: string, title: string, name: "copyCsv" | "saveCsv") =>
  button(text, title, () => {
    if (latest) stage.act(call(latest, name, table.query(latest, choices)), { reportsStale: true });
  });
const exporters = [exporter("Copy", "Copy the table as CSV", "copyCsv"), exporter("Save", "Save the table as CSV", "saveCsv")];
const tools: Record<keyof typeof MODES, HTMLElement[]> = {
  table: [adder, scope, hex, ...exporters],
  heat: [heated, scope],
  picture: [buffer, columns],
};
const allTools = [adder, heated, buffer, columns, scope, hex, ...exporters];

function showTools(scene: Scene): void {
  for (const tool of allTools) tool.hidden = !tools[choices.mode].includes(tool);
  for (const exporter of exporters) exporter.disabled = scene.phase !== "stopped" || !scene.focus?.workItem;
  hex.ariaPressed = String(choices.hex);
  heated.replaceChildren(...scene.expressions.map((text) => new Option(text, text, false, text === choices.heated)));
}

function load(): void {
  const scene = latest;
  if (!scene) return;
  showTools(scene);
  if (!stage.admits(scene)) return;
  if (choices.mode === "picture") {
    if (!choices.buffer) stage.say("Type a buffer above, such as out, tile or p@4096, and press Enter.");
    else if (!/^\d{0,9}$/.test(choices.columns)) stage.say("Give the columns as a whole number, or leave them empty.");
    else picture.load(scene, { expression: choices.buffer, columns: choices.columns ? Number(choices.columns) : undefined });
  } else if (!scene.focus?.workItem) {
    stage.say("The focus is on a host thread. Click a wave in GPU Threads, or stop in a kernel.");
  } else if (scene.expressions.length === 0) {
    const where = choices.mode === "table" ? "above" : "to the table";
    stage.say(`Add an expression ${where} to see it in every lane, such as a variable or in[id] * 2.`);
  } else if (choices.mode === "heat") {
    picture.load(scene, { expression: `${SPREADS[choices.scope]}(${heated.value})` });
  } else {
    table.load(scene, table.query(scene, choices));
  }
}

const mode = choice("Show as", MODES, choices.mode, (mode) => change({ mode }));
document.body.append(make("header", {}, mode, ...allTools), stage.element);
listen((scene) => {
  latest = scene;
  load();
});
