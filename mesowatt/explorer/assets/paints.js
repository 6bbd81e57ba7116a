// The colours and patterns of the timeline.

import { colour, el } from "./dom.js";

const PALETTE = [
  "#5b8fd9",
  "#f0a24b",
  "#5cb88a",
  "#a886d9",
  "#58bccf",
  "#d9c04f",
  "#e58bb4",
  "#9db75a",
  "#b8927a",
  "#8c9bb5",
];
const WAITS = [
  [1, "no wait"],
  [60, "under 1 min"],
  [3600, "under 1 h"],
  [86400, "under 1 d"],
  [Infinity, "longer"],
];
const WAIT_COLOURS = ["#b9cfe0", "#f3dc8a", "#f2b25c", "#e8824a", "#c9566b"];

/** How a task may end, other than well, and the colour of its hatching. */
export const ENDINGS = { lost: "red", failed: "red", dropped: "red", killed: "ink", preempted: "violet" };
export const BANDS = {
  asleep: "asleep",
  away: "away",
  "set aside": "away",
  starting: "starting",
  absent: "absent",
};
export const WAIT_KEYS = WAITS.map(([, label], at) => [label, WAIT_COLOURS[at]]);

export const ofGroup = (number) => PALETTE[number % PALETTE.length];
export const ofWait = (seconds) => WAIT_COLOURS[WAITS.findIndex(([most]) => (seconds ?? 0) < most)];
export const striped = (paint) => `repeating-linear-gradient(135deg, ${paint} 0 1.5px, transparent 0 4px)`;

export function hatching(pen, name) {
  const tile = el("canvas", { width: 7, height: 7 }).getContext("2d");
  Object.assign(tile, { strokeStyle: colour(name), lineWidth: 1.5 });
  for (const x of [0, 7, 14]) {
    tile.moveTo(x + 1, -1);
    tile.lineTo(x - 8, 8);
  }
  tile.stroke();
  return pen.createPattern(tile.canvas, "repeat");
}

const bytes = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
const rgb = (name) => [1, 3, 5].map((at) => parseInt(colour(name).slice(at, at + 2), 16));

export const decoded = (grid) => ({ ...grid, load: bytes(grid.load), marks: bytes(grid.marks) });

/** A pixel for each cell: the darker the fuller, unless the cell is marked. */
export function gridImage({ rows, columns, load, marks }) {
  const image = new ImageData(columns, rows);
  const paints = ["blue", "asleep", "away", "red"].map(rgb);
  load.forEach((level, at) => {
    image.data.set(paints[marks[at]], 4 * at);
    image.data[4 * at + 3] = marks[at] ? 255 : level && 28 + level * 0.75;
  });
  const canvas = el("canvas", { width: columns, height: rows });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}
