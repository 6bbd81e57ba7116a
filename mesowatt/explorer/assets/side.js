// One run's column of the page, kept up to date.

import { ask, coalesced, NoAnswer, Unreachable } from "./api.js";
import { gutter, range, RIGHT, sides, zoomTo } from "./axis.js";
import { badge, clamp, el, fill, pairs } from "./dom.js";
import * as format from "./format.js";
import { JobList } from "./joblist.js";
import { CHARTS, Lines } from "./lines.js";
import { AgentMap } from "./map.js";
import { change, NO_DETAILS, state } from "./state.js";
import { Timeline } from "./timeline.js";

const [BUSY_POLL_MS, QUIET_POLL_MS] = [400, 1500];
const MOST_HOSTS_AROUND = 30;

export class Side {
  facts = null;
  chosen = null; // the job whose details are open
  clock = new format.Clock(null);
  #closed = false;
  #prepared = false;
  #asked = "";

  /** `onFrame` is called whenever new charts have come. */
  constructor(name, index, onFrame) {
    Object.assign(this, { name, index, onFrame });
    this.panels = { power: new Lines(this, "power"), hosts: new Timeline(this) };
    for (const chart of ["queue", "allocation"]) this.panels[chart] = new Lines(this, chart);
    this.scope = el("select", {
      ariaLabel: "Whose power",
      hidden: true,
      onchange: () => change({ scope: this.scope.value || null }),
    });
    this.panels.power.controls.append(this.scope);
    this.head = el("section.summary", el("div.title", el("h2", name)));
    this.charts = el(
      "section.card.charts",
      Object.values(this.panels).map((panel) => panel.node),
    );
    [this.map, this.jobs] = [new AgentMap(this), new JobList(this)];
    this.node = el("div.side.unbegun", this.head, this.map.node, this.charts, this.jobs.node);
    this.refresh = coalesced(() => this.#load());
  }

  get inProgress() {
    return this.facts?.status === "running" && !this.facts.loading;
  }

  async follow() {
    while (!this.#closed) {
      const began = performance.now();
      try {
        if (this.inProgress) {
          await Promise.all([this.refresh(), this.map.refresh(), this.jobs.refresh()]);
          if (!this.inProgress) await Promise.all([this.map.refresh(), this.jobs.refresh()]); // as it ended
        } else if (
          !this.facts ||
          (await ask("progress", { run: this.name })).version !== this.facts.version
        ) {
          await this.refresh();
          await Promise.all([this.map.refresh(), this.jobs.refresh()]);
          this.#prepareReasons();
        }
      } catch (error) {
        if (error instanceof NoAnswer) return fill(this.node, el("p.problem", error.message));
        if (!(error instanceof Unreachable)) throw error;
      }
      const pause = this.#pause(performance.now() - began);
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }

  /** Longer if answers are slow, to leave the server time to read, unless a live run must be kept up with. */
  #pause(spent) {
    if (this.inProgress && this.facts.live) return Math.max(100, BUSY_POLL_MS - spent);
    const busy = ["waiting", "running"].includes(this.facts?.status);
    return busy ? clamp(3 * spent, BUSY_POLL_MS, QUIET_POLL_MS) : QUIET_POLL_MS;
  }

  /** So that the first click on a job need not wait, unless that is much work and memory which nobody may want. */
  #prepareReasons() {
    const { status, tasks, loading } = this.facts;
    if (
      this.#prepared ||
      status !== "ended" ||
      loading ||
      sides.length > 1 ||
      tasks < 2000 ||
      tasks > 300_000
    )
      return;
    this.#prepared = true;
    ask("prepare", { run: this.name }).catch(() => {}); // a click would meet the same trouble, and show it
  }

  close() {
    this.#closed = true;
    for (const panel of Object.values(this.panels)) panel.destroy?.();
    this.node.remove();
  }

  /** The times to ask for. With none, the server gives the whole run, however far it has got by then. */
  #times() {
    const [from, to] = range();
    if (state.to !== null) return { from, to };
    if (!this.facts || (sides.length === 1 && !state.last)) return {};
    return state.last ? { from, to: to + state.last / 4 } : { from, to: to > this.facts.end ? to : null };
  }

  async #load() {
    const { hosts } = this.panels;
    const { first, stop, search, scope } = state;
    const colour = hosts.colouring;
    const size = { columns: Math.round(hosts.plot.clientWidth - gutter() - RIGHT), rows: hosts.height };
    this.node.ariaBusy = true;
    const frame = await ask("frame", {
      run: this.name,
      ...this.#times(),
      first,
      stop,
      search,
      scope,
      colour,
      ...size,
    });
    if (this.#closed) return;
    this.facts = frame.facts;
    this.clock = new format.Clock(frame.facts.epoch, frame.facts.zone);
    for (const [name, data] of Object.entries(frame.panels)) {
      if (!this.panels[name] && CHARTS[name])
        this.charts.append((this.panels[name] = new Lines(this, name)).node);
      this.panels[name].data = data;
    }
    hosts.show(frame.timeline);
    this.node.classList.toggle("unbegun", ["waiting", "unreadable"].includes(frame.facts.status));
    if (hosts.colouring !== colour || hosts.height !== size.rows)
      this.refresh(); // these depend on the facts
    else this.node.ariaBusy = false;
    this.#summarise();
    this.onFrame(this);
  }

  draw() {
    for (const panel of Object.values(this.panels)) panel.draw();
    this.readOut();
  }

  readOut() {
    for (const panel of Object.values(this.panels)) panel.readOut();
  }

  time(t) {
    const [from, to] = range();
    return this.clock.time(t, to - from);
  }

  showJob(job, framework) {
    change({ ...NO_DETAILS, job, framework, side: this.index || null });
  }

  showHost(host) {
    change({ search: `host:${host}`, scope: `host:${host}`, page: null });
  }

  /** Brings its wait and its run into view, and its hosts if there are too many to see it among. */
  zoomToJob({ submit, end, reach }) {
    const until = end ?? this.facts.end;
    const margin = (until - submit) / 10 || 1;
    const many = reach && this.facts.hosts > 4 * MOST_HOSTS_AROUND;
    const spare = many && Math.max(1, Math.round((MOST_HOSTS_AROUND - (reach[1] - reach[0])) / 4));
    const rows = many
      ? { first: Math.max(0, reach[0] - spare), stop: Math.min(this.facts.hosts, reach[1] + spare) }
      : { first: null, stop: null };
    zoomTo(submit - margin, until + margin, rows);
  }

  #summarise() {
    const { facts } = this;
    const scopes = [...new Set(["", ...facts.racks, state.scope ?? ""])];
    const described = JSON.stringify([
      scopes,
      state.scope,
      facts.status,
      facts.loading,
      facts.setup,
      facts.figures,
      facts.notes,
      facts.problem,
    ]);
    if (described === this.#asked) return;
    this.#asked = described;
    if (scopes.join() !== [...this.scope.options].map((option) => option.value).join()) {
      fill(
        this.scope,
        scopes.map((value) => el("option", { value }, value.replace(/^host:/, "Host ") || "Whole cluster")),
      );
    }
    Object.assign(this.scope, { value: state.scope ?? "", hidden: scopes.length < 2 });
    const status = facts.loading
      ? `reading ${facts.loading}`
      : { waiting: "not yet begun", running: facts.live ? "live" : "simulating" }[facts.status];
    const about = [
      facts.setup,
      facts.hosts && format.some(facts.hosts, "host"),
      facts.hosts && !facts.live && "simulated",
    ];
    const figures = facts.figures ?? {};
    const count = (name) => figures[name] > 0 && format.number(figures[name]);
    const tiles = [
      [
        "Finished",
        facts.figures ? `${format.number(figures.finished)} of ${format.number(figures.jobs)}` : "–",
      ],
      ...["Running", "Waiting", "Failed", "Unplaced"].map((name) => [name, count(name.toLowerCase())]),
      ["Makespan", format.duration(figures.makespan_s)],
      ["Mean wait", format.duration(figures.mean_wait_s)],
      ["Energy", figures.energy_j >= 0 && format.energy(figures.energy_j)],
      ["Peak power", figures.peak_watts >= 0 && format.watts(figures.peak_watts)],
    ];
    const letter = sides.length > 1 && el("span.letter", "AB"[this.index]);
    const title = el(
      "div.title",
      el("h2", letter, el("span.name", this.name), badge(status ?? facts.status)),
      el("p", about.filter(Boolean).join(" · ")),
    );
    const notes = facts.notes.map((note) => el("p", note));
    const warnings =
      notes.length > 2
        ? el("details.warnings", el("summary", `${notes.length} warnings`), notes)
        : notes.length > 0 && el("div.warnings", notes);
    fill(
      this.head,
      title,
      (facts.hosts > 0 || figures.jobs > 0) && pairs(tiles),
      facts.problem && el("p.problem", facts.problem),
      warnings,
    );
  }
}
