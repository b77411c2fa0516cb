// Which of the watched values differ from when they were last shown.

import type { LanePage } from "../shared/protocol.js";

/** Values that scroll past after this many are not remembered. */
const MAX_REMEMBERED = 200_000;

export class Changes {
  private before = new Map<string, string>();
  private first = new Map<string, string>();
  private latest = new Map<string, string>();

  nextStop(): void {
    [this.before, this.first, this.latest] = [this.latest, new Map<string, string>(), new Map<string, string>()];
  }

  /** Gives `previous` to each cell that the program changed since the last stop, or that was written in this one. */
  mark(page: LanePage, hex: boolean): LanePage {
    for (const row of page.rows) {
      row.cells.forEach((cell, index) => {
        // In another function the same name is another variable.
        const key = JSON.stringify([row.threadId, row.lane, hex, page.function, page.columns[index]?.expression]);
        if (cell.value === undefined || cell.value.startsWith("<")) return;
        cell.previous = [this.first.get(key), this.before.get(key)].find((old) => (old ?? cell.value) !== cell.value);
        if (!this.first.has(key) && this.first.size < MAX_REMEMBERED) this.first.set(key, cell.value);
        if (this.first.has(key)) this.latest.set(key, cell.value);
      });
    }
    return page;
  }
}
