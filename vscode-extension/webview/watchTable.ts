// Lane Watch's table: a row for each lane, and a column for each expression.

import type { Scene } from "../shared/messages.js";
import type { LanePage, LaneRow, Reading, WatchQuery } from "../shared/protocol.js";
import { button, field, idText, make } from "./dom.js";
import { Grid, heading, stop } from "./grid.js";
import { call, focusLane, tell } from "./host.js";
import { Pages } from "./pages.js";
import type { Stage } from "./stage.js";

const MAX_COLUMN_CHARS = 44;
/** Rows and headings have different fonts, so their shared widths cannot be in `ch`. */
const EMS_PER_CHAR = 0.6;

type Column = LanePage["columns"][number];

export class WatchTable {
  private readonly grid = new Grid("Lanes");
  private readonly errors = make("div", { className: "errors", role: "status" });
  private readonly element = make("div", { className: "stack" }, this.grid.element, this.errors);
  private order?: { expression: string; descending: boolean };
  private revealed = "";

  constructor(
    private readonly stage: Stage,
    private readonly reload: () => void,
  ) {}

  query({ expressions }: Scene, { scope, hex }: Pick<WatchQuery, "scope" | "hex">): WatchQuery {
    const sort = expressions.indexOf(this.order?.expression ?? "");
    return { expressions, scope, hex, ...(sort >= 0 && { sort, descending: this.order?.descending }) };
  }

  load(scene: Scene, query: WatchQuery): void {
    const opening = Pages.open(
      (range) => call(scene, "laneWatch", { ...query, ...range }),
      (arrival) => this.stage.act(arrival.then(() => this.grid.fill())),
    );
    this.stage.load(opening, (pages) => this.draw(scene, query, pages));
  }

  private draw(scene: Scene, query: WatchQuery, pages: Pages<LanePage>): void {
    const { total, position, columns, rows } = pages.first;
    const widths = [13, 14, ...columns.map(({ expression }) => Math.max(8, expression.length + 7))];
    const template = () => widths.map((chars) => `${Math.min(MAX_COLUMN_CHARS, chars) * EMS_PER_CHAR}em`).join(" ");
    // Columns grow with the rows that are fetched, so that a long number is never cut.
    const fit = ({ global, cells }: LaneRow) => {
      const texts = [idText(global), "", ...cells.map(({ value = "" }) => value)];
      texts.forEach((text, index) => (widths[index] = Math.max(widths[index] ?? 0, text.length + 4)));
      this.grid.setWidths(template());
    };
    rows.forEach(fit);
    const fixed = ["Work-item", "Lane"].map((name) => heading(undefined, name));
    const headings = columns.map((column) => this.heading(scene, column));
    this.errors.replaceChildren(
      ...columns.flatMap(({ expression, error }) => {
        return error ? [make("div", { className: "error" }, make("code", {}, expression), `: ${error}`)] : [];
      }),
    );
    this.stage.show(this.element);
    this.grid.setHeadings([...fixed, ...headings]);
    this.grid.setRows(total, (index) => {
      const [page, offset = 0] = pages.find(index) ?? [];
      const row = page?.rows[offset];
      if (row) fit(row);
      return row && this.row(scene, row, columns);
    });
    const focus = JSON.stringify([scene.run, scene.focus?.threadId, scene.focus?.lane, query.scope]);
    if (focus !== this.revealed && position !== undefined) this.grid.reveal(position);
    this.revealed = focus;
  }

  /** Each click on it goes on to the next of ascending, descending and launch order. */
  private heading(scene: Scene, { expression, type, error }: Column): HTMLElement {
    const order = this.order?.expression === expression ? this.order : undefined;
    const sort = () => {
      this.order = order?.descending ? undefined : { expression, descending: order !== undefined };
      this.grid.reveal(0);
      this.reload();
    };
    const remove = () => tell({ kind: "expressions", expressions: scene.expressions.filter((one) => one !== expression) });
    const title = error ?? `${expression}${type ? ` (${type})` : ""}. Click to sort.`;
    const cell = heading(
      order && (order.descending ? "descending" : "ascending"),
      Object.assign(button("×", `Remove ${expression}`, remove, "plain"), { ariaLabel: `Remove ${expression}` }),
      button(expression, title, sort, error ? "sort error" : "sort"),
    );
    cell.className = "expression";
    return cell;
  }

  private row(scene: Scene, row: LaneRow, columns: Column[]): HTMLElement {
    const { threadId, lane, state } = row;
    const focus = () => this.stage.act(focusLane(scene, threadId, lane));
    const cells = columns.map(({ expression }, index) => {
      const reading = row.cells[index] ?? {};
      const cell = valueCell(reading);
      const write = (value: string) => {
        this.stage.act(call(scene, "setLaneValue", { expression, value, threadId, lane }), { reportsStale: true });
      };
      return stop(cell, () => this.edit(cell, reading, `${expression} in lane ${lane}`, write), "dblclick");
    });
    const mark = make("span", { className: `lane ${state}` });
    return make(
      "div",
      { className: `is-${state}`, ariaSelected: String(threadId === scene.focus?.threadId && lane === scene.focus.lane) },
      stop(make("div", { className: "name", title: "Focus this work-item" }, idText(row.global)), focus),
      make("div", { className: "state", role: "gridcell", onclick: focus }, make("span", {}, String(lane)), mark, state),
      ...cells,
    );
  }

  private edit(cell: HTMLElement, { value }: Reading, label: string, write: (value: string) => void): void {
    if (value === undefined) return;
    const input = field(`New value of ${label}`, "", value);

    input.onblur = () => queueMicrotask(() => cell.replaceChildren(value));
    input.onkeydown = (event) => {
      if (event.key !== "Enter" && event.key !== "Escape") return;
      if (event.key === "Enter" && input.value !== value) write(input.value);
      event.stopPropagation();
      this.grid.element.focus();
    };
    cell.replaceChildren(input);
    input.focus();
    input.select();
  }
}

function valueCell({ value = "", special, previous }: Reading): HTMLElement {
  const title = previous === undefined ? value : `${value}, changed from ${previous}`;
  const cell = make("div", { className: "value", title, ariaLabel: title }, value);
  cell.classList.toggle("changed", previous !== undefined);
  cell.classList.toggle("special", special !== undefined);
  cell.classList.toggle("missing", value.startsWith("<"));
  return cell;
}
