// A table that draws only the rows in sight, with a cursor that the keyboard moves.

import { make } from "./dom.js";
import { tell } from "./host.js";

/** As in views.css. */
const ROW_HEIGHT = 22;
const SPARE_ROWS = 8;

const actions = new WeakMap<Element, () => void>();

/** Lets the cursor rest on an element. Enter then does `action`, as does `gesture` with the mouse. */
export function stop(element: HTMLElement, action: () => void, gesture: "click" | "dblclick" = "click"): HTMLElement {
  element.classList.add("stop");
  element.role = "gridcell";
  actions.set(element, action);
  element.addEventListener(gesture, (event) => {
    if (!(event.target instanceof HTMLInputElement)) action();
  });
  return element;
}

export function heading(order: "ascending" | "descending" | undefined, ...children: (Node | string)[]): HTMLElement {
  return make("div", { role: "columnheader", ariaSort: order ?? null }, ...children);
}

export class Grid {
  private readonly header = make("div", { className: "row header", role: "row", ariaRowIndex: "1" });
  private readonly body = make("div", { className: "rows", role: "rowgroup" });
  readonly element = make("div", { className: "grid", role: "grid", tabIndex: 0 }, this.header, this.body);
  private readonly drawn = new Map<number, HTMLElement>();
  private count = 0;
  private draw: (index: number) => HTMLElement | undefined = () => undefined;
  private cursor = { row: 0, column: 0 };

  constructor(label: string) {
    this.element.ariaLabel = label;
    this.element.onscroll = () => this.fill();
    this.element.onkeydown = (event) => this.press(event);
    this.body.onmousedown = ({ target }) => this.point(target as Element);
    new ResizeObserver(() => this.fill()).observe(this.element);
  }

  setWidths(template: string): void {
    this.element.style.setProperty("--columns", template);
  }

  /** A heading that has the keyboard's focus hands it to the one that takes its place. */
  setHeadings(headings: HTMLElement[]): void {
    const focused = [...this.header.querySelectorAll("button")].findIndex((one) => one === document.activeElement);
    this.header.replaceChildren(...headings);
    if (focused >= 0) (this.header.querySelectorAll("button")[focused] ?? this.element).focus();
  }

  /** `draw` gives nothing for a row that has yet to be fetched. Call `fill` when it has come. */
  setRows(count: number, draw: (index: number) => HTMLElement | undefined): void {
    [this.count, this.draw] = [count, draw];
    this.cursor.row = Math.max(0, Math.min(this.cursor.row, count - 1));
    this.element.ariaRowCount = String(count + 1);
    this.body.style.height = `${count * ROW_HEIGHT}px`;
    if (this.body.contains(document.activeElement)) this.element.focus();
    this.body.replaceChildren();
    this.drawn.clear();
    this.fill();
  }

  fill(): void {
    const { scrollTop, clientHeight } = this.element;
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const end = Math.min(this.count, Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS);
    for (const [index, row] of this.drawn) {
      if (index < first || index >= end) {
        row.remove();
        this.drawn.delete(index);
      }
    }
    for (let index = end - 1; index >= first; index--) {
      const row = this.drawn.has(index) ? undefined : this.draw(index);
      if (!row) continue;
      row.classList.add("row");
      Object.assign(row, { role: "row", ariaRowIndex: String(index + 2) });
      row.style.top = `${index * ROW_HEIGHT}px`;
      this.body.insertBefore(row, this.drawn.get(index + 1) ?? null);
      this.drawn.set(index, row);
    }
    this.markCursor();
  }

  /** Moves the cursor to a row, and scrolls no further than it takes to show it. */
  reveal(row: number): void {
    const { scrollTop, clientHeight } = this.element;
    const lowest = (row + 1) * ROW_HEIGHT + this.header.offsetHeight - clientHeight;
    this.cursor.row = row;
    this.element.scrollTop = Math.min(row * ROW_HEIGHT, Math.max(scrollTop, lowest));
    this.fill();
  }

  private stops(): Element[] {
    return [...(this.drawn.get(this.cursor.row)?.querySelectorAll(".stop") ?? [])];
  }

  private atCursor(): Element | undefined {
    const stops = this.stops();
    return stops[this.cursor.column] ?? stops.at(-1);
  }

  private markCursor(): void {
    this.body.querySelector("#cursor")?.removeAttribute("id");
    this.atCursor()?.setAttribute("id", "cursor");
    this.element.setAttribute("aria-activedescendant", "cursor");
  }

  private point(target: Element): void {
    this.cursor.row = Number(target.closest(".row")?.ariaRowIndex ?? this.cursor.row + 2) - 2;
    this.cursor.column = Math.max(0, this.stops().indexOf(target.closest(".stop") ?? target));
    this.markCursor();
  }

  private press(event: KeyboardEvent): void {
    if (event.target !== this.element || event.altKey) return;
    const page = Math.floor(this.element.clientHeight / ROW_HEIGHT) - 2;
    const rows = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity };
    const columns = { ArrowLeft: -1, ArrowRight: 1 };
    const cell = this.atCursor();
    if (event.key in rows) {
      this.reveal(Math.max(0, Math.min(this.count - 1, this.cursor.row + rows[event.key as keyof typeof rows])));
    } else if (event.key in columns) {
      const last = this.stops().length - 1;
      const column = Math.min(this.cursor.column, last) + columns[event.key as keyof typeof columns];
      this.cursor.column = Math.max(0, Math.min(last, column));
      this.markCursor();
      this.atCursor()?.scrollIntoView({ block: "nearest", inline: "nearest" });
    } else if (cell && ["Enter", " ", "F2"].includes(event.key)) {
      actions.get(cell)?.();
    } else if (cell && event.key === "c" && (event.ctrlKey || event.metaKey)) {
      tell({ kind: "copy", text: cell.textContent });
    } else {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
  }
}
