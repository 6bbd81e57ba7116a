// The list of jobs, which the server sorts and pages.

import { ask, coalesced } from "./api.js";
import { range } from "./axis.js";
import { badge, el, fill, link, listed, sorting, table } from "./dom.js";
import * as format from "./format.js";
import { change, NO_DETAILS, state } from "./state.js";

export class JobList {
  constructor(side) {
    this.side = side;
    this.count = el("span.legend");
    this.during = el("input", {
      type: "checkbox",
      onchange: () => change({ during: this.during.checked ? "view" : null, page: null }),
    });
    this.body = el("div");
    const waits = el(
      "button.quiet",
      { onclick: () => change({ ...NO_DETAILS, show: "waits", side: side.index || null }) },
      "Why they waited",
    );
    const head = el(
      "div.heading",
      el("h3", "Jobs"),
      this.count,
      el("label.controls", this.during, "Only this time"),
      waits,
    );
    this.node = el("section.card.jobs", head, this.body);
    this.refresh = coalesced(() => this.#load());
  }

  async #load() {
    const { side } = this;
    if (!side.facts?.figures) return;
    const [from, to] = state.during ? range() : [];
    const [search, sort] = [state.search, this.#sort];
    const list = await ask("jobs", { run: side.name, search, sort, page: state.page, from, to });
    if (search !== state.search || sort !== this.#sort) return; // the next answer is on its way
    const shown = JSON.stringify([list, this.#sort, state.job, state.during, state.search]);
    // Rows that are replaced between a press and its release would swallow the click.
    if (this.body.matches(":active")) return void setTimeout(this.refresh, 100);
    if (shown === this.shown) return;
    this.shown = shown;
    this.during.checked = Boolean(state.during);
    const hosts = list.hosts.map((host) => link(host, () => side.showHost(host)));
    fill(
      this.count,
      el("span", state.search ? `${format.number(list.total)} found` : format.number(list.total)),
      hosts.length > 0 && el("span", "Hosts: ", listed(hosts)),
    );
    const decorate = (row) => ({
      className: row.job === state.job && row.framework === state.framework ? "chosen" : "",
      onclick: () => side.showJob(row.job, row.framework),
    });
    fill(
      this.body,
      list.total
        ? [table(this.#columns(), list.rows, decorate), this.#pager(list)]
        : el("p.note", state.search ? "No job matches." : "No jobs."),
    );
  }

  get #sort() {
    return ["job", "kind", "user", "framework", "state", "submit", "wait", "run_time", "cpus"].includes(
      state.sort?.replace(/^-/, ""),
    )
      ? state.sort
      : "submit";
  }

  #columns() {
    const { side } = this;
    const column = (title, key, cell, more = {}) => ({
      ...sorting(title, key, this.#sort, (sort) => change({ sort, page: null }), more.number),
      ...more,
      cell: (row) => cell(row[key]),
    });
    const texts = { kind: "Kind", user: "User", framework: "Framework" };
    const name = (text) => el("span.name", { title: text }, text);
    return [
      column("Job", "job", (job) => link(job, null)),
      ...Object.keys(texts)
        .filter((key) => side.facts.groupings.includes(key))
        .map((key) => column(texts[key], key, name, { wide: true })),
      column("State", "state", badge),
      column("Submitted", "submit", (t) => side.clock.time(t), { wide: true }),
      column("Wait", "wait", format.duration, { number: true }),
      column("Run time", "run_time", format.duration, { number: true }),
      column("CPUs", "cpus", format.number, { number: true, wide: true }),
    ];
  }

  #pager({ page, size, total }) {
    const turn = (text, to, disabled) =>
      el("button", { disabled, onclick: () => change({ page: to || null }) }, text);
    const shown = `${format.number(page * size + 1)} to ${format.number(Math.min(total, (page + 1) * size))} of ${format.number(total)}`;
    return (
      total > size &&
      el(
        "div.pager",
        shown,
        turn("Previous", page - 1, !page),
        turn("Next", page + 1, (page + 1) * size >= total),
      )
    );
  }
}
