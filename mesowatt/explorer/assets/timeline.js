// The hosts' timeline, on a canvas: tasks as shapes where the server sends them, else a grid of load.

import { AXIS_HEIGHT, gutter, range, RIGHT, Surface, ticks, TOP, zoomBy } from "./axis.js";
import { badge, clamp, colour, el, fill, FONT, pairs, showTip, swatch } from "./dom.js";
import * as format from "./format.js";
import * as paints from "./paints.js";
import { Panel } from "./panel.js";
import { change, NO_DETAILS, state } from "./state.js";

export class Timeline extends Panel {
  data = null;
  keys = [];
  #boxes = []; // of the shapes, as they were last drawn
  #hovered = null;

  constructor(side) {
    super(side, "hosts", "Hosts");
    this.canvas = el("canvas", { onclick: (event) => this.#pickHost(event.offsetY - TOP) });
    this.overlay = el("canvas.overlay");
    this.surface = new Surface(this);
    this.plot.append(this.canvas, this.overlay, this.surface.node);
    this.everyHost = el("button.quiet", { onclick: () => change({ first: null, stop: null }) }, "All hosts");
    this.choice = el("select", {
      ariaLabel: "Colour by",
      onchange: () => change({ colour: this.choice.value }),
    });
    this.controls.append(this.everyHost, this.choice);
  }

  get height() {
    const hosts = (state.stop ?? this.side.facts?.hosts ?? 0) - (state.first ?? 0);
    return clamp(hosts * 40, 130, 320);
  }

  get colouring() {
    return state.colour ?? ["kind", "user"].find((key) => this.side.facts?.groupings.includes(key)) ?? "job";
  }

  show(data) {
    this.data = data.grid ? { ...data, grid: paints.decoded(data.grid) } : data;
    const choices = [...this.side.facts.groupings, "job", "wait"];
    if (choices.length !== this.choice.length)
      fill(
        this.choice,
        choices.map((value) => el("option", { value }, `Colour by ${value}`)),
      );
    Object.assign(this.choice, { value: this.colouring, hidden: !data.shapes });
    this.everyHost.hidden = state.stop === null;
  }

  #pen(canvas) {
    const [width, height] = [this.plot.clientWidth, TOP + this.height + AXIS_HEIGHT];
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    canvas.style.width = `${width}px`;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(gutter(), TOP);
    return Object.assign(pen, { font: FONT, textBaseline: "middle", imageSmoothingEnabled: false });
  }

  draw() {
    if (!this.data) return;
    const [[from, to], { first, stop }] = [range(), this.data.window];
    this.width = this.plot.clientWidth - gutter() - RIGHT;
    this.rowHeight = this.height / Math.max(1, stop - first);
    this.x = (t) => clamp(((t - from) / (to - from)) * this.width, -1e5, 1e5);
    this.y = (host) => (host - first) * this.rowHeight;
    const pen = this.#pen(this.canvas);
    this.#axes(pen);
    this.#clip(pen);
    this.#bands(pen);
    this.#boxes = [];
    if (this.data.grid) this.#grid(pen);
    else this.#shapes(pen);
    pen.fillStyle = colour("red");
    for (const t of this.side.facts.restarts) pen.fillRect(this.x(t), 0, 1, this.height);
    if (this.side.facts.loading) this.#unread(pen);
    this.#explain();
    this.outline();
  }

  #clip(pen) {
    pen.beginPath();
    pen.rect(0, -TOP, this.width, TOP + this.height);
    pen.clip();
  }

  #axes(pen) {
    const [grid, muted] = [colour("grid"), colour("muted")];
    pen.textAlign = "center";
    for (const [t, label] of ticks(this.side.clock, this.width)) {
      pen.fillStyle = grid;
      pen.fillRect(Math.round(this.x(t)), 0, 1, this.height);
      pen.fillStyle = muted;
      pen.fillText(label, this.x(t), this.height + 11);
    }
    pen.textAlign = "right";
    let free = -Infinity;
    for (const [host, name] of this.data.labels) {
      pen.fillStyle = grid;
      if (this.rowHeight > 8) pen.fillRect(0, Math.round(this.y(host + 1)) - 1, this.width, 1);
      if (this.y(host + 0.5) < free) continue;
      free = this.y(host + 0.5) + (this.rowHeight < 13 ? 22 : 0);
      let shown = name; // the end of a name tells hosts apart
      for (let cut = 2; pen.measureText(shown).width > gutter() - 8; cut += 1 + (cut >> 4))
        shown = `…${name.slice(cut)}`;
      pen.fillStyle = muted;
      pen.fillText(shown, -6, this.y(host + 0.5));
    }
  }

  #unread(pen) {
    const left = Math.max(0, this.x(this.side.facts.tasks_until));
    Object.assign(pen, { fillStyle: colour("page"), textAlign: "center" });
    pen.fillRect(left, 0, this.width - left, this.height);
    pen.fillStyle = colour("muted");
    if (this.width - left > 150) pen.fillText("Reading the trace…", (left + this.width) / 2, this.height / 2);
  }

  #bands(pen) {
    const { bands } = this.data;
    const paint = bands?.kinds.map((kind) => colour(paints.BANDS[kind]));
    bands?.host.forEach((host, at) => {
      const [left, right] = [this.x(bands.start[at]), this.x(bands.end[at])];
      pen.fillStyle = paint[bands.kind[at]];
      pen.fillRect(left, this.y(host), right - left, this.rowHeight);
    });
  }

  #grid(pen) {
    const { start, end } = this.data.window;
    pen.drawImage(
      paints.gridImage(this.data.grid),
      this.x(start),
      0,
      this.x(end) - this.x(start),
      this.height,
    );
  }

  #shapes(pen) {
    const { shapes, jobs, top, bottom } = this.data;
    const [now, muted, byWait] = [this.side.facts.tasks_until, colour("muted"), this.colouring === "wait"];
    const endings = Object.entries(paints.ENDINGS);
    const marks = Object.fromEntries(
      endings.map(([name, paint]) => [name, [paints.hatching(pen, paint), colour(paint)]]),
    );
    const margin = this.rowHeight > 14 ? this.rowHeight / 20 : 0; // which sets hosts apart
    const within = (host, level) => this.y(host) + margin + (level - host) * (this.rowHeight - 2 * margin);
    pen.textAlign = "left";
    shapes.job.forEach((job, at) => {
      const end = shapes.end[at] ?? now;
      const [launched, left, right] = [shapes.launched[at], shapes.start[at] ?? end, end].map(this.x);
      const y = within(Math.floor(top[at]), top[at]);
      const tall = within(Math.ceil(bottom[at]) - 1, bottom[at]) - y;
      const height = tall > 2.5 ? tall - 0.6 : Math.max(0.7, tall);
      const width = Math.max(0.7, right - left - (right - left > 3 ? 0.6 : 0));
      this.#boxes.push({ x: Math.min(launched, left), y, right: left + width, height });
      pen.globalAlpha = jobs.found && !jobs.found[job] ? 0.13 : 1;
      if (left - launched > 1) {
        pen.strokeStyle = muted;
        pen.setLineDash([2, 2]);
        pen.strokeRect(launched + 0.5, y + 0.5, left - launched - 1, Math.max(0, height - 1));
      }
      const [mark, alpha] = [marks[shapes.states[shapes.state[at]]], pen.globalAlpha];
      pen.fillStyle = byWait ? paints.ofWait(jobs.wait[job]) : paints.ofGroup(jobs.colour[job]);
      pen.globalAlpha = mark ? 0.3 * alpha : alpha;
      pen.fillRect(left, y, width, height);
      pen.globalAlpha = alpha;
      if (mark) {
        pen.fillStyle = mark[0];
        pen.fillRect(left, y, width, height);
        pen.fillStyle = mark[1];
        pen.fillRect(left + width - 2, y, 2, height);
      } else if (height > 11 && width > 24) {
        const x = Math.max(0, left) + 4;
        pen.fillStyle = "#14202e";
        if (x + pen.measureText(jobs.name[job]).width + 2 < Math.min(this.width, right))
          pen.fillText(jobs.name[job], x, y + height / 2 + 0.5);
      }
    });
    pen.globalAlpha = 1;
  }

  #explain() {
    const { shapes, bands, legend, grid, tasks } = this.data;
    const groups =
      this.colouring === "wait"
        ? paints.WAIT_KEYS
        : (legend ?? []).map((name, at) => [name, paints.ofGroup(at)]);
    const endings = [...new Set(shapes?.state)]
      .map((at) => shapes.states[at])
      .filter((name) => paints.ENDINGS[name]);
    const kinds = [...new Set(bands?.kind)].map((at) => bands.kinds[at]);
    const marked = [null, ["asleep", "asleep"], ["away", "away"], ["a task ended badly", "red"]];
    const plain = [
      ...(grid ? [["share of CPUs held", colour("blue")]] : groups.filter(([name]) => name)),
      ...[...new Set(grid?.marks)].filter(Boolean).map((at) => [marked[at][0], colour(marked[at][1])]),
      ...kinds.map((kind) => [kind, colour(paints.BANDS[kind])]),
      ...(this.side.facts.restarts.length ? [["master restarted", colour("red")]] : []),
    ];
    const hatched = endings.map((name) => [name, colour(paints.ENDINGS[name])]);
    const waited = this.#boxes.some(
      (box, at) => this.x(shapes.start[at] ?? shapes.end[at] ?? Infinity) - box.x > 3,
    );
    this.keys = [...plain, ...hatched];
    fill(
      this.legend,
      plain.map(([name, paint]) => el("span", swatch(paint), el("span.name", name))),
      hatched.map(([name, paint]) => el("span", swatch(paints.striped(paint)), name)),
      waited && el("span", el("i.swatch.hollow"), "launched, not yet started"),
      grid && el("span", `Zoom in to see each of these ${format.number(tasks)} tasks`),
    );
  }

  /** Marks the chosen job with its wait, and the job under the pointer. */
  outline() {
    if (!this.x) return;
    const [pen, chosen, { shapes, jobs }] = [this.#pen(this.overlay), this.side.chosen, this.data];
    this.#clip(pen);
    if (chosen?.wait > 0) {
      const [left, right] = [this.x(chosen.ready), this.x(chosen.start ?? this.side.facts.tasks_until)];
      pen.fillStyle = `${colour("ink")}14`;
      pen.fillRect(left, 0, right - left, this.height);
      pen.fillStyle = colour("ink");
      pen.fillRect(left, -1, 1, this.height + 1);
      pen.fillRect(left, -TOP + 1, right - left, TOP - 2);
    }
    const named =
      chosen &&
      jobs?.name.findIndex((name, at) => name === chosen.job && jobs.framework[at] === chosen.framework);
    pen.strokeStyle = colour("ink");
    this.#boxes.forEach(({ x, y, right, height }, at) => {
      pen.lineWidth = shapes.job[at] === named ? 2 : 1;
      if (shapes.job[at] === named || shapes.job[at] === this.#hovered)
        pen.strokeRect(x, y, right - x, height);
    });
  }

  readOut() {
    this.surface.place();
  }

  /** The number of the shape there, or of one that is a near miss, or -1. */
  #shapeAt({ x, y }) {
    const within = (slack) => (box) =>
      x >= box.x - slack && x <= box.right + slack && y >= box.y - slack && y <= box.y + box.height + slack;
    const exact = this.#boxes.findLastIndex(within(0));
    return exact < 0 ? this.#boxes.findLastIndex(within(2)) : exact;
  }

  #hostAt(y) {
    const { first, stop } = this.data.window;
    return clamp(first + Math.floor(y / this.rowHeight), first, stop - 1);
  }

  #nameOf(host) {
    return this.data.labels.find(([number]) => number === host)?.[1];
  }

  hover(event, point) {
    if (!this.x) return;
    const [at, host, { shapes, jobs, bands }] = [this.#shapeAt(point), this.#hostAt(point.y), this.data];
    const job = at < 0 ? null : shapes.job[at];
    this.#mark(job);
    const holds = (_, row) =>
      bands.host[row] === host && bands.start[row] <= point.t && point.t < bands.end[row];
    const place = [this.#nameOf(host), ...(bands?.kind.filter(holds).map((kind) => bands.kinds[kind]) ?? [])]
      .filter(Boolean)
      .join(", ");
    if (job === null)
      return showTip(
        event,
        el("strong", this.side.time(point.t)),
        pairs([
          ["Host", place],
          ["CPUs held", this.#loadAt(point)],
        ]),
      );
    const [start, end] = [shapes.start[at], shapes.end[at]];
    const rows = [
      ["Kind", jobs.kind[job] !== jobs.name[job] && jobs.kind[job]],
      ["User", jobs.user[job]],
      ["Host", place],
      ["CPUs in all", format.number(jobs.cpus[job])],
      ["Attempt", shapes.number[at] > 1 && String(shapes.number[at])],
      ["Waited", format.duration(jobs.wait[job])],
      ["Started", start !== null && this.side.time(start)],
      ["Ran for", start !== null && format.duration((end ?? this.side.facts.tasks_until) - start)],
    ];
    showTip(event, el("strong", jobs.name[job], " ", badge(shapes.states[shapes.state[at]])), pairs(rows));
  }

  #loadAt({ t, y }) {
    const {
      grid,
      window: { start, end },
    } = this.data;
    if (!grid || t < start || t >= end) return null;
    const row = Math.min(grid.rows - 1, Math.floor((y / this.height) * grid.rows));
    return `about ${Math.round(grid.load[row * grid.columns + Math.floor(((t - start) / (end - start)) * grid.columns)] / 2.5)}%`;
  }

  #mark(job) {
    if (job === this.#hovered) return;
    this.#hovered = job;
    this.surface.node.classList.toggle("points", job !== null);
    this.outline();
  }

  leave() {
    this.#mark(null);
  }

  click(point) {
    if (!this.x) return;
    if (this.data.grid) return zoomBy(0.2, point.t);
    const [at, side, { shapes, jobs }] = [this.#shapeAt(point), this.side.index || null, this.data];
    if (at < 0) change({ ...NO_DETAILS, at: Number(point.t.toFixed(6)), side });
    else
      change({
        ...NO_DETAILS,
        job: jobs.name[shapes.job[at]],
        framework: jobs.framework[shapes.job[at]],
        side,
      });
  }

  pickRows(top, bottom) {
    return { first: this.#hostAt(top), stop: this.#hostAt(bottom) + 1 };
  }

  #pickHost(y) {
    const name = this.x && y < this.height && this.#nameOf(this.#hostAt(y));
    if (name) this.side.showHost(name);
  }
}
