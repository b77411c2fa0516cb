// GPU Threads: a row for each wave, with a strip of its lanes.

import type { Scene } from "../shared/messages.js";
import type { LaneState, Wave, WaveGroup, WaveKey, WavePage } from "../shared/protocol.js";
import { Dispatches } from "./dispatches.js";
import { button, choice, counted, field, hasLane, idText, make } from "./dom.js";
import { Grid, heading, stop } from "./grid.js";
import { call, focusLane, listen, remembered } from "./host.js";
import { Outline } from "./outline.js";
import { Pages } from "./pages.js";
import { Stage } from "./stage.js";

const STATES: LaneState[] = ["hit", "active", "inactive", "exited"];
const GROUPINGS = { none: "Not grouped", location: "By location", group: "By group", kernel: "By kernel", cause: "By cause" };
const COLUMNS: [string, WaveKey?][] = [
  ["Wave", "group"],
  ["Lanes", "activeLanes"],
  ["Location", "location"],
  ["Cause", "cause"],
  ["Kernel", "kernel"],
  ["GPU"],
];

const [choices, remember] = remembered<{ sort?: WaveKey; descending: boolean; grouping: keyof typeof GROUPINGS }>({
  descending: false,
  grouping: "none",
});
const [stage, grid, dispatches] = [new Stage(), new Grid("Waves"), new Dispatches()];
const filter = field("Filter by kernel, file:line, group, cause, or the word diverged", "Filter");
const tally = make("span", { className: "tally", role: "status" });
const folded = new Set<string>();
let latest: Scene | undefined;
let revealed = "";

function change(wanted: Partial<typeof choices>): void {
  Object.assign(choices, wanted);
  remember();
  grid.reveal(0);
  load();
}

/** Each click on a heading goes on to the next of ascending, descending and launch order. */
function columnHeading([name, key]: [string, WaveKey?]): HTMLElement {
  if (!key) return heading(undefined, name);
  const isSorted = choices.sort === key;
  const next = { sort: isSorted && choices.descending ? undefined : key, descending: isSorted && !choices.descending };
  const order = choices.descending ? "descending" : "ascending";
  return heading(isSorted ? order : undefined, button(name, `Sort by ${name.toLowerCase()}`, () => change(next), "sort"));
}

function laneState(wave: Wave, lane: number): LaneState {
  if (hasLane(wave.hit, lane)) return "hit";
  if (hasLane(wave.active, lane)) return "active";
  return hasLane(wave.live, lane) ? "inactive" : "exited";
}

function waveRow(scene: Scene, wave: Wave): HTMLElement {
  const isFocused = wave.threadId === scene.focus?.threadId;
  const focus = (lane?: number) => stage.act(focusLane(scene, wave.threadId, lane));
  const lanes = Array.from({ length: wave.lanes }, (_, lane) => {
    const [state, isOwn] = [laneState(wave, lane), isFocused && lane === scene.focus?.lane];
    const title = `Lane ${lane}: ${state}${isOwn ? ", focused" : ""}`;
    const mark = make("span", { className: `lane ${state}`, title, ariaLabel: title, ariaCurrent: String(isOwn) });
    return stop(mark, () => focus(lane));
  });
  const cell = (text: string, title = text) => make("div", { role: "gridcell", title, onclick: () => focus() }, text);
  const label = `${wave.name}, at ${wave.location}${wave.cause ? `, ${wave.cause}` : ""}`;
  const name = make("div", { className: "name", title: wave.name, ariaLabel: label }, `${idText(wave.group)} w${wave.index}`);
  return make(
    "div",
    { ariaSelected: String(isFocused) },
    stop(name, () => focus()),
    make("div", { className: "strip" }, ...lanes),
    cell(wave.location, `${wave.function} at ${wave.location}`),
    cell(wave.cause ?? ""),
    cell(wave.kernel),
    cell(String(wave.device)),
  );
}

function groupRow({ label, count }: WaveGroup, redraw: () => void): HTMLElement {
  const size = make("span", { className: "tally" }, counted(count, "wave"));
  const cell = make("div", { className: "fold", ariaExpanded: String(!folded.has(label)) }, label, size);
  const toggle = () => {
    if (!folded.delete(label)) folded.add(label);
    redraw();
  };
  return make("div", {}, stop(cell, toggle));
}

function draw(scene: Scene, pages: Pages<WavePage>): void {
  const { total, resident, groups = [], position, waves } = pages.first;
  tally.textContent = (total < resident ? `${total.toLocaleString("en")} of ` : "") + counted(resident, "wave");
  if (total === 0) {
    if (resident > 0) stage.say("No wave matches the filter. Try a kernel, file:line, a cause, or the word diverged.");
    else stage.say("No kernel is running at this stop. Set a breakpoint in one, or tick Kernel launches under Breakpoints.");
    return;
  }
  const outline = new Outline(total, groups, folded);
  let widest = 0;
  const fit = (wave: Wave) => {
    if (wave.lanes <= widest) return;
    widest = wave.lanes;
    grid.element.style.setProperty("--lanes", String(widest));
    grid.element.classList.toggle("narrow", widest > 16);
  };
  waves.forEach(fit);
  stage.show(grid.element);
  grid.setHeadings(COLUMNS.map(columnHeading));
  grid.setRows(outline.length, (row) => {
    const entry = outline.at(row);
    if (typeof entry !== "number") return groupRow(entry, () => draw(scene, pages));
    const [page, offset = 0] = pages.find(entry) ?? [];
    const wave = page?.waves[offset];
    if (wave) fit(wave);
    return wave && waveRow(scene, wave);
  });
  const focus = `${scene.stop} ${scene.focus?.threadId ?? ""}`;
  if (focus !== revealed && position !== undefined) grid.reveal(outline.rowOf(position));
  revealed = focus;
}

function load(): void {
  const scene = latest;
  if (!scene || !stage.admits(scene)) return;
  const { sort, descending, grouping } = choices;
  const groupBy = grouping === "none" ? undefined : grouping;
  const query = { filter: filter.value, sort, descending, groupBy, locate: scene.focus?.threadId };
  const opening = Pages.open(
    (range) => call(scene, "waves", { ...query, ...range }),
    (arrival) => stage.act(arrival.then(() => grid.fill())),
  );
  stage.load(opening, (pages) => draw(scene, pages));
}

filter.oninput = () => change({});
const grouping = choice("Grouping", GROUPINGS, choices.grouping, (grouping) => change({ grouping }));
const legend = STATES.map((state) => make("span", {}, make("span", { className: `lane ${state}` }), state));
document.body.append(
  make("header", {}, filter, grouping, tally),
  stage.element,
  make("footer", {}, dispatches.element, make("div", { className: "legend" }, ...legend)),
);
listen((scene) => {
  latest = scene;
  document.body.dataset.phase = scene.phase;
  if (scene.phase === "idle") tally.textContent = "";
  dispatches.show(scene);
  load();
});
