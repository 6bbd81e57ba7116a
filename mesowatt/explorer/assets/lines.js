// A chart of step functions, drawn by uPlot. Where a pixel holds many steps, a band spans their lowest and highest.

import { AXIS_HEIGHT, cursor, gutter, range, RIGHT, sides, Surface, ticks, TOP } from "./axis.js";
import { colour, el, fill, FONT, pairs, showTip, swatch } from "./dom.js";
import * as format from "./format.js";
import { Panel } from "./panel.js";
import { change, NO_DETAILS, state } from "./state.js";

const COUNTS = Array.from({ length: 13 }, (_, power) =>
  [1, 2, 5].map((factor) => factor * 10 ** power),
).flat();

export const CHARTS = {
  power: { title: "Power", unit: format.watts, height: 160 },
  queue: { title: "Queue", unit: format.number, height: 108, steps: COUNTS },
  allocation: { title: "Allocation", unit: format.percent, height: 108, top: 1, steps: [0.5] },
  carbon: { title: "Carbon intensity", unit: format.number, height: 96 },
  electricity: { title: "Electricity price", unit: format.number, height: 96 },
};

export const SERIES = {
  draw: { label: "Draw", paint: "blue", filled: true },
  caps: { label: "Sum of caps", paint: "violet" },
  budget: { label: "Budget", paint: "red", dash: [6, 4] },
  high: { label: "High threshold", paint: "amber", dash: [3, 3] },
  low: { label: "Low threshold", paint: "green", dash: [3, 3] },
  waiting: { label: "Waiting jobs", paint: "amber", filled: true },
  running: { label: "Running jobs", paint: "blue" },
  cpus: { label: "CPUs", paint: "blue", filled: true },
  mem: { label: "Memory", paint: "green" },
  gpus: { label: "GPUs", paint: "violet" },
  carbon: { label: "Grams per kWh", paint: "green", filled: true },
  electricity: { label: "Per kWh", paint: "amber", filled: true },
};

export class Lines extends Panel {
  #chart = null;
  #built = "";

  constructor(side, name) {
    super(side, name, CHARTS[name].title);
    this.kind = CHARTS[name];
    this.data = { t: [], series: {} };
    this.surface = new Surface(this);
    this.plot.append(this.surface.node);
    this.legend.classList.add("values");
  }

  get keys() {
    return Object.keys(this.data.series).map((name) => [SERIES[name].label, colour(SERIES[name].paint)]);
  }

  draw() {
    const { t, series } = this.data;
    const [names, width] = [Object.keys(series), this.plot.clientWidth];
    const banded = names.some((name) => series[name].low);
    const unknown = this.name === "power" && !series.draw && this.side.facts?.hosts > 0;
    this.node.classList.toggle("empty", unknown && !names.length);
    // From the bottom up. Dashes go on top, since a limit that binds would be hidden by the draw.
    const layers = names.toReversed().sort((a, b) => Boolean(SERIES[a].dash) - Boolean(SERIES[b].dash));
    const built = JSON.stringify([names, unknown, banded, width, colour("ink"), gutter(), this.side.clock]);
    if (built !== this.#built) {
      this.#built = built;
      this.#chart?.destroy();
      this.#chart = new uPlot(this.#options(layers, banded, width), [[]], this.plot);
      this.values = Object.fromEntries(names.map((name) => [name, el("b", { dataset: { series: name } })]));
      const key = (name) =>
        el(SERIES[name].dash ? "i.key.dashed" : "i.key", {
          style: { color: `var(--${SERIES[name].paint})` },
        });
      fill(
        this.legend,
        names.map((name) => el("span", key(name), SERIES[name].label, this.values[name])),
        unknown && el("span.unknown", "The draw of one or more hosts is unknown."),
      );
    }
    const columns = [
      ...layers.map((name) => series[name].high),
      ...(banded ? layers.map((name) => series[name].low) : []),
    ];
    this.#chart.batch(() => this.#chart.setData([t, ...columns]));
  }

  #options(names, banded, width) {
    const paint = (name) => colour(SERIES[name].paint);
    const common = { paths: uPlot.paths.stepped({ align: 1 }), points: { show: false } };
    const wash = (name) => (SERIES[name].filled ? `${paint(name)}1f` : undefined);
    const line = (name) => ({
      ...common,
      stroke: paint(name),
      width: banded ? 1 : 1.5,
      dash: SERIES[name].dash,
      fill: banded ? undefined : wash(name),
    });
    const floor = (name) => ({ ...common, stroke: `${paint(name)}00`, width: 1, fill: wash(name) });
    const axis = {
      stroke: colour("muted"),
      font: FONT,
      grid: { stroke: colour("grid"), width: 1 },
      ticks: { show: false },
    };
    const times = () => ticks(this.side.clock, width - gutter() - RIGHT);
    return {
      width,
      height: this.kind.height,
      padding: [TOP, RIGHT, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: { x: { time: false, range }, y: { range: () => this.#reach() } },
      series: [{}, ...names.map(line), ...(banded ? names.map(floor) : [])],
      bands: banded
        ? names.map((name, at) => ({ series: [at + 1, at + 1 + names.length], fill: `${paint(name)}66` }))
        : [],
      axes: [
        {
          ...axis,
          size: AXIS_HEIGHT,
          space: 1e-9,
          splits: () => times().map(([t]) => t),
          values: () => times().map(([, label]) => label),
        },
        {
          ...axis,
          size: gutter(),
          space: 24,
          incrs: this.kind.steps,
          values: (_, splits) => splits.map(this.kind.unit),
        },
      ],
    };
  }

  /** Runs that are side by side share it. */
  #reach() {
    const all = sides.flatMap((side) => Object.values(side.panels[this.name]?.data.series ?? {}));
    const values = all.flatMap((series) => [...series.high, ...(series.low ?? [])]);
    const [lowest, highest] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b ?? 0), 0));
    return [lowest, this.kind.top ? Math.max(this.kind.top, highest) : 1.06 * (highest || 1)];
  }

  /** As text: the value at that time, or the range within its pixel. */
  #read(name, t) {
    const { high, low = high } = this.data.series[name];
    const at = t === null || t > this.data.t.at(-1) ? -1 : this.data.t.findLastIndex((each) => each <= t);
    if (at < 0 || high[at] === null) return "";
    return [...new Set([low[at], high[at]].map(this.kind.unit))].join(" to ");
  }

  readOut() {
    const following = this.side.inProgress && state.to === null;
    const t = cursor ?? state.at ?? (following ? this.data.t.at(-1) : null) ?? null;
    for (const [name, node] of Object.entries(this.values ?? {})) node.textContent = this.#read(name, t);
    this.surface.place();
  }

  hover(event, { t }) {
    const label = (name) => [swatch(`var(--${SERIES[name].paint})`), SERIES[name].label];
    const rows = Object.keys(this.data.series).map((name) => [label(name), this.#read(name, t)]);
    showTip(event, el("strong", this.side.time(t)), pairs(rows));
  }

  /** Within a pixel of many steps, the instant that is meant is that of the peak. */
  click({ t }) {
    const peaks = this.data.series.draw?.peak_at;
    const peak = peaks?.[this.data.t.findLastIndex((each) => each <= t)];
    change({ ...NO_DETAILS, at: peak ?? Number(t.toFixed(6)), side: this.side.index || null });
  }

  destroy() {
    this.#chart?.destroy();
  }
}
