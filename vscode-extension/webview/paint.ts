// Painting a picture's cells. What is not a finite number gets a sign as well as a colour.

import type { Picture, Reading } from "../shared/protocol.js";
import { hasLane } from "./dom.js";

type Colour = readonly [number, number, number];

/** It grows lighter from end to end, so that it also reads in grey. views.css has it for the legend. */
const RAMP: Colour[] = [
  [40, 30, 100],
  [45, 90, 150],
  [35, 150, 145],
  [120, 200, 90],
  [250, 230, 70],
];
const SPECIAL = "#d4145a";
const MAX_FLAGS = 200;
const SIGNS = { nan: "×", infinity: "∞" };

/** From 0 to 1. Halving first keeps the differences finite. */
function level({ min, max }: Picture, number: number): number {
  const [low, high] = [(min?.number ?? 0) / 2, (max?.number ?? 0) / 2];
  return high > low ? (number / 2 - low) / (high - low) : 0.5;
}

function shade(level: number): string {
  const at = level * (RAMP.length - 1);
  const [from = [], to = []] = [RAMP[Math.floor(at)], RAMP[Math.ceil(at)]] as (readonly number[] | undefined)[];
  return `rgb(${from.map((part, index) => part + ((to[index] ?? part) - part) * (at % 1)).join(" ")})`;
}

function colours(picture: Picture, { number, special }: Reading): [ground: string, ink: string] {
  if (number === undefined) return special ? [SPECIAL, "white"] : ["transparent", "gray"];
  const part = level(picture, number);
  return [shade(part), part > 0.45 ? "black" : "white"];
}

/** `width` and `height` are a cell's, in CSS pixels. */
export function paint(canvas: HTMLCanvasElement, picture: Picture, width: number, height: number): void {
  const scale = devicePixelRatio;
  [canvas.style.width, canvas.style.height] = [`${picture.width * width}px`, `${picture.height * height}px`];
  [canvas.width, canvas.height] = [picture.width * width * scale, picture.height * height * scale];
  const pen = canvas.getContext("2d");
  if (!pen) return;
  const snap = (length: number) => Math.round(length * scale) / scale;
  const gap = Math.min(width, height) >= 12 ? 1 : 0;
  pen.scale(scale, scale);
  Object.assign(pen, { font: `${Math.min(11, height)}px sans-serif`, textAlign: "center", textBaseline: "middle" });
  const longest = picture.cells.reduce((most, { value = "", number }) => {
    return number === undefined ? most : Math.max(most, value.length);
  }, 1);
  const fitsText = height >= 13 && pen.measureText("0".repeat(longest)).width <= width - 4;
  picture.cells.forEach((cell, index) => {
    if (cell.value === undefined) return;
    const [column, row] = [index % picture.width, Math.floor(index / picture.width)];
    const [x, y, right, bottom] = [snap(column * width), snap(row * height), snap((column + 1) * width), snap((row + 1) * height)];
    const [ground, ink] = colours(picture, cell);
    pen.fillStyle = ground;
    pen.fillRect(x, y, right - x - gap, bottom - y - gap);
    pen.fillStyle = ink;
    const text = cell.number === undefined ? (cell.special ? SIGNS[cell.special] : "–") : fitsText && cell.value;
    if (text && gap > 0) pen.fillText(text, (x + right - gap) / 2, (y + bottom + gap) / 2);
    const wave = picture.step[1] === 1 ? picture.waves?.[row] : undefined;
    if (gap > 0 && wave && !hasLane(wave.active, column)) pen.fill(new Path2D(`M${x} ${y}h6l-6 6z`));
  });
  if (gap === 0) flagSpecials(pen, picture, width, height);
}

/** Cells too small for a sign get a larger one on top, unless so many would bury the picture. */
function flagSpecials(pen: CanvasRenderingContext2D, picture: Picture, width: number, height: number): void {
  const specials = [...picture.cells.entries()].filter(([, cell]) => cell.special);
  Object.assign(pen, { font: "bold 14px sans-serif", fillStyle: "white", strokeStyle: SPECIAL, lineWidth: 4 });
  for (const [index, { special = "nan" }] of specials.length > MAX_FLAGS ? [] : specials) {
    const [x, y] = [((index % picture.width) + 0.5) * width, (Math.floor(index / picture.width) + 0.5) * height];
    pen.strokeText(SIGNS[special], x, y);
    pen.fillText(SIGNS[special], x, y);
  }
}
