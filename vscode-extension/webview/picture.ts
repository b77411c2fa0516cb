// Lane Watch's heat map and picture: the server's grid of values, and what lies under the cursor.

import type { Scene } from "../shared/messages.js";
import type { Picture, Requests } from "../shared/protocol.js";
import { button, hasLane, make } from "./dom.js";
import { call, focusLane } from "./host.js";
import { paint } from "./paint.js";
import type { Stage } from "./stage.js";

type Query = Requests["picture"][0];

const MAX_CELL = { width: 56, height: 28 };
const ARROWS: Record<string, [number, number] | undefined> = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

export class PictureView {
  private readonly canvas = make("canvas", { tabIndex: 0, role: "img", ariaLabel: "Picture. Arrow keys read its values." });
  private readonly marker = make("div", { className: "marker" });
  private readonly easel = make("div", { className: "easel" }, this.canvas, this.marker);
  private readonly readout = make("div", { className: "readout", role: "status" });
  private readonly legend = make("div", { className: "legend" });
  private readonly element = make("div", { className: "stack" }, this.easel, this.readout, this.legend);
  private shown?: { scene: Scene; query: Query; picture: Picture };
  /** A column and a row of the whole, so that it stays put when the picture zooms. */
  private cursor?: [number, number];
  private around?: [number, number];

  constructor(private readonly stage: Stage) {
    new ResizeObserver(() => this.repaint()).observe(this.easel);
    this.canvas.onclick = ({ offsetX, offsetY }) => {
      const { width, height } = this.cellSize();
      this.moveTo(Math.floor(offsetX / width), Math.floor(offsetY / height));
      this.open();
    };
    this.canvas.onkeydown = (event) => {
      const [arrow, [column, row] = [0, 0]] = [ARROWS[event.key], this.cursorCell()];
      if (arrow) this.moveTo(column + arrow[0], row + arrow[1]);
      else if (event.key === "Enter") this.open();
      else return;
      event.preventDefault();
    };
  }

  load(scene: Scene, query: Query): void {
    if (JSON.stringify([scene.run, query]) !== JSON.stringify([this.shown?.scene.run, this.shown?.query])) {
      this.cursor = this.around = undefined;
    }
    this.stage.load(call(scene, "picture", { ...query, around: this.around }), (picture) => {
      this.shown = { scene, query, picture };
      this.stage.show(this.element);
      this.describe(picture);
      this.repaint();
    });
  }

  private zoom(around?: [number, number]): void {
    this.around = around;
    if (this.shown) this.load(this.shown.scene, this.shown.query);
  }

  private describe({ size, min, max, nan, infinite, waves }: Picture): void {
    const notes = [waves ? `${size[1]} × ${size[0]} lanes` : `${size[1]} rows of ${size[0]}`];
    if (nan > 0) notes.push(`× ${nan} NaN`);
    if (infinite > 0) notes.push(`∞ ${infinite} infinite`);
    if (waves) notes.push("◤ inactive");
    this.legend.replaceChildren(
      make("span", {}, min?.value ?? "", make("span", { className: "ramp" }), max?.value ?? ""),
      ...notes.map((note) => make("span", {}, note)),
      ...(this.around ? [button("Show all", "Zoom out", () => this.zoom())] : []),
    );
  }

  private cellSize(): { width: number; height: number } {
    const { width: columns = 1, height: rows = 1, waves } = this.shown?.picture ?? {};
    const width = Math.min(MAX_CELL.width, this.easel.clientWidth / columns);
    const height = Math.min(MAX_CELL.height, this.easel.clientHeight / rows);
    const side = Math.min(width, height);
    return waves || side >= 12 ? { width, height } : { width: side, height: side };
  }

  private repaint(): void {
    const { width, height } = this.cellSize();
    if (this.shown && width > 0 && height > 0) paint(this.canvas, this.shown.picture, width, height);
    this.read();
  }

  private cursorCell(): [number, number] | undefined {
    if (!this.cursor || !this.shown) return undefined;
    const { origin, step, width, height } = this.shown.picture;
    const [column, row] = [Math.floor((this.cursor[0] - origin[0]) / step[0]), Math.floor((this.cursor[1] - origin[1]) / step[1])];
    return column >= 0 && row >= 0 && column < width && row < height ? [column, row] : undefined;
  }

  private moveTo(column: number, row: number): void {
    if (!this.shown) return;
    const { origin, step, width, height } = this.shown.picture;
    const within = (index: number, count: number) => Math.max(0, Math.min(count - 1, index));
    this.cursor = [origin[0] + within(column, width) * step[0], origin[1] + within(row, height) * step[1]];
    this.read();
  }

  /** A block of elements opens by zooming in, and a lane by being focused. */
  private open(): void {
    const cell = this.cursorCell();
    if (!this.shown || !this.cursor || !cell) return;
    const { scene, picture } = this.shown;
    const wave = picture.waves?.[cell[1]];
    if (isShrunk(picture)) this.zoom(this.cursor);
    else if (wave) this.stage.act(focusLane(scene, wave.threadId, this.cursor[0]));
  }

  private read(): void {
    const cell = this.cursorCell();
    this.marker.hidden = !cell;
    if (!this.shown) return;
    const { picture } = this.shown;
    if (!cell || !this.cursor) {
      const block = `Each cell stands for ${picture.step[1]} × ${picture.step[0]} values. Click to zoom in.`;
      this.readout.textContent = isShrunk(picture) ? block : "Click a cell to read it.";
      return;
    }
    const [{ width, height }, [column, row]] = [this.cellSize(), this.cursor];
    const box = { left: cell[0] * width, top: cell[1] * height, width, height };
    for (const [side, pixels] of Object.entries(box)) this.marker.style.setProperty(side, `${pixels}px`);
    const value = picture.cells[cell[1] * picture.width + cell[0]]?.value ?? "nothing";
    const wave = picture.waves?.[cell[1]];
    if (isShrunk(picture)) {
      this.readout.textContent = `The block from row ${row}, column ${column} holds ${value}. Enter zooms in.`;
    } else if (wave) {
      const state = hasLane(wave.active, column) ? "" : " (inactive)";
      this.readout.textContent = `Lane ${column} of ${wave.name}: ${value}${state}`;
    } else {
      this.readout.textContent = `Row ${row}, column ${column}, index ${row * picture.size[0] + column}: ${value}`;
    }
  }
}

function isShrunk({ step }: Picture): boolean {
  return step[0] * step[1] > 1;
}
