// The one time axis of all charts: its range, its cursor, and the gestures that move them.

import { clamp, el, hideTip } from "./dom.js";
import { change, state, WHOLE } from "./state.js";

export const AXIS_HEIGHT = 22;
export const [TOP, RIGHT] = [6, 12];
export const gutter = () => (innerWidth < 600 ? 58 : 76);

/** The Side of each run that is shown. */
export const sides = [];
/** The time under the pointer, if it is on a chart. */
export let cursor = null;

export function extent() {
  const known = sides.map((side) => side.facts).filter((facts) => facts?.end > 0);
  const start = known.length ? Math.min(...known.map((facts) => facts.start)) : 0;
  return [start, Math.max(start + 1e-3, ...known.map((facts) => facts.end), known.length ? 0 : 1)];
}

export function range() {
  const [start, end] = extent();
  if (state.last > 0) return [Math.max(start, end - state.last), end];
  return state.to === null ? [start, end] : [state.from, state.to];
}

/** Round times with their labels, for a plot of this width. None is so near its end as to be cut off. */
export function ticks(clock, width) {
  const [from, to] = range();
  return clock
    .ticks(from, to, width / 85)
    .filter(([t, label]) => ((to - t) / (to - from)) * width + RIGHT > 3.6 * label.length);
}

/** A view that reaches the end of a run in progress goes on following it. */
export function zoomTo(from, to, more = {}, passing = false) {
  const [start, end] = extent();
  const span = Math.max(to - from, 1e-3);
  const rounded = (t) => Number(t.toFixed(clamp(Math.ceil(4 - Math.log10(span)), 0, 6)));
  const left = clamp(from, start, end - span);
  let times = { from: rounded(left), to: rounded(left + span) };
  if (span >= end - start) times = {};
  else if (to >= end && sides.some((side) => side.inProgress)) times = { last: rounded(span) };
  change({ from: null, to: null, last: null, ...times, ...more }, passing);
}

export function zoomBy(factor, around = null, passing = false) {
  const [from, to] = range();
  const t = around ?? (state.last ? to : (from + to) / 2);
  zoomTo(t - (t - from) * factor, t + (to - t) * factor, {}, passing);
}

export function panBy(share, passing = false, [from, to] = range()) {
  zoomTo(from + share * (to - from), to + share * (to - from), {}, passing);
}

function moveCursor(t) {
  cursor = t;
  sides.forEach((side) => side.readOut());
}

/**
 * The area over a chart that takes the pointer. `chart` has hover(event, point) and click(point), where a point is
 * { t, x, y } with x and y in pixels. If it has pickRows(top, bottom), a diagonal drag gives it those.
 */
export class Surface {
  #press = null;

  constructor(chart) {
    this.chart = chart;
    this.lines = { cursor: el("i.cursor"), pin: el("i.pin") };
    this.selection = el("i.selection", { hidden: true });
    this.node = el("div.surface", this.lines.pin, this.lines.cursor, this.selection);
    Object.assign(this.node, {
      onpointerdown: (event) => this.#down(event),
      onpointermove: (event) => this.#move(event),
      onpointerup: (event) => this.#up(event),
      onpointercancel: () => this.#release(),
      onpointerleave: () => this.#leave(),
    });
    this.node.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
  }

  place() {
    const [from, to] = range();
    this.node.style.inset = `${TOP}px ${RIGHT}px ${AXIS_HEIGHT}px ${gutter()}px`;
    for (const [line, t] of [
      [this.lines.cursor, cursor],
      [this.lines.pin, state.at],
    ]) {
      line.hidden = t === null || t < from || t > to;
      line.style.left = `${(100 * (t - from)) / (to - from)}%`;
    }
  }

  #point(event) {
    const [box, [from, to]] = [this.node.getBoundingClientRect(), range()];
    const [x, y] = [
      clamp(event.clientX - box.left, 0, box.width),
      clamp(event.clientY - box.top, 0, box.height),
    ];
    return { x, y, t: from + (x / box.width) * (to - from) };
  }

  #down(event) {
    if (event.button) return;
    this.#press = { ...this.#point(event), pans: event.shiftKey, range: range() };
    this.node.setPointerCapture(event.pointerId);
  }

  #move(event) {
    const [point, press] = [this.#point(event), this.#press];
    if (press && Math.abs(point.x - press.x) > 5) press.moved = true;
    moveCursor(point.t);
    if (!press?.moved) return this.chart.hover(event, point);
    hideTip();
    if (press.pans) return panBy((press.x - point.x) / this.node.clientWidth, true, press.range);
    press.rows = this.chart.pickRows && Math.abs(point.y - press.y) > 30;
    const span = (a, b) => [`${Math.min(a, b)}px`, `${Math.abs(a - b)}px`];
    const [[left, width], [top, height]] = [
      span(press.x, point.x),
      press.rows ? span(press.y, point.y) : [0, "100%"],
    ];
    Object.assign(this.selection.style, { left, width, top, height });
    this.selection.hidden = false;
  }

  #up(event) {
    const [point, press] = [this.#point(event), this.#press];
    this.#release();
    if (!press || (press.moved && press.pans)) return;
    hideTip();
    if (!press.moved) return this.chart.click(point);
    const rows = press.rows
      ? this.chart.pickRows(Math.min(press.y, point.y), Math.max(press.y, point.y))
      : {};
    zoomTo(Math.min(press.t, point.t), Math.max(press.t, point.t), rows);
  }

  #release() {
    this.#press = null;
    this.selection.hidden = true;
  }

  #leave() {
    hideTip();
    moveCursor(null);
    this.chart.leave?.();
  }

  /** The plain wheel is left to scroll the page. A touchpad's pinch comes as Ctrl-wheel. */
  #wheel(event) {
    const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (!(event.ctrlKey || event.metaKey || sideways)) return;
    event.preventDefault();
    if (sideways) panBy((event.deltaX || event.deltaY) / this.node.clientWidth, true);
    else zoomBy(Math.exp(clamp(event.deltaY, -30, 30) / 100), this.#point(event).t, true);
  }
}

export const KEYS = {
  "+": () => zoomBy(0.5),
  "=": () => zoomBy(0.5),
  "-": () => zoomBy(2),
  ArrowLeft: () => panBy(-0.25),
  ArrowRight: () => panBy(0.25),
  0: () => change(WHOLE),
};
