// A live run's agents by load, draw and health, and its frameworks with their offers.

import { ask } from "./api.js";
import { badge, el, fill, hideTip, pairs, showTip, swatch, table } from "./dom.js";
import * as format from "./format.js";

const MOST_NAMED = 60;

export class AgentMap {
  constructor(side) {
    this.side = side;
    this.tiles = el("div.tiles", { onpointerleave: hideTip });
    this.count = el("span");
    this.frameworks = el("div.frameworks");
    const keys = [
      [swatch("var(--blue)"), "CPUs held"],
      [swatch("var(--amber)"), "draw, of peak"],
      [el("i.swatch.offered"), "on offer"],
    ];
    const head = el(
      "div.heading",
      el("h3", "Agents now"),
      el(
        "span.legend",
        this.count,
        keys.map((key) => el("span", key)),
      ),
    );
    this.node = el("section.card.map", { hidden: true }, head, this.tiles, this.frameworks);
  }

  async refresh() {
    const { facts, name } = this.side;
    this.node.hidden = !(facts.live && !facts.loading && (facts.status === "running" || !this.node.hidden));
    if (this.node.hidden) return; // it stays once the run ends, so that the page does not jump
    const map = (this.map = await ask("map", { run: name }));
    const shown = map.host.length < map.present ? `${format.number(map.host.length)} of ` : "";
    this.count.textContent = shown + format.some(map.present, "agent");
    this.tiles.classList.toggle("small", map.host.length > MOST_NAMED);
    while (this.tiles.children.length > map.host.length) this.tiles.lastChild.remove();
    map.host.forEach((_, at) =>
      this.#update(this.tiles.children[at] ?? this.tiles.appendChild(this.#tile(at)), at),
    );
    const count = (title, key, wide) => ({
      title,
      number: true,
      wide,
      cell: (row) => format.number(row[key]),
    });
    const columns = [
      { title: "Framework", cell: (row) => el("span.name", row.framework) },
      { title: "Policy", wide: true, cell: (row) => el("span.name", row.policy) },
      { title: "State", cell: (row) => badge(row.state) },
      ...[count("Waiting", "waiting"), count("Running", "running"), count("Finished", "finished", true)],
      ...[count("Offers", "made"), count("Accepted", "accepted", true), count("Declined", "declined", true)],
    ];
    fill(
      this.frameworks,
      map.frameworks.length ? table(columns, map.frameworks) : el("p.note", "No framework has joined yet."),
    );
  }

  #tile(at) {
    const onclick = () => this.side.showHost(this.map.host[at]);
    const bars = [el("i.bar.load", el("i")), el("i.bar.draw", el("i"))];
    return el(
      "button.tile",
      { onclick, onpointermove: (event) => this.#tip(event, at) },
      el("span.name"),
      el("span.reading"),
      bars,
    );
  }

  #update(tile, at) {
    const { map } = this;
    const [name, reading, load, draw] = tile.children;
    const health = map.healths[map.health[at]];
    name.textContent = tile.ariaLabel = map.host[at];
    reading.textContent = health === "up" ? format.watts(map.watts[at]) : health;
    load.firstChild.style.width = `${(100 * map.held[at]) / (map.cpus[at] || 1)}%`;
    draw.firstChild.style.width = `${map.peak[at] ? (100 * map.watts[at]) / map.peak[at] : 0}%`;
    tile.dataset.health = health;
    tile.classList.toggle("offered", map.offer[at]?.[1] === "made");
  }

  #tip(event, at) {
    const { map } = this;
    const [framework, fate, t] = map.offer[at] ?? [];
    const rows = [
      ["Tasks", format.number(map.tasks[at])],
      ["CPUs held", `${format.number(map.held[at])} of ${format.number(map.cpus[at])}`],
      ["Draw", format.watts(map.watts[at])],
      ["Cap", map.cap[at] < 1 && format.percent(map.cap[at])],
      ["Last offer", framework && `${framework}: ${fate} at ${this.side.time(t)}`],
    ];
    showTip(event, el("strong", map.host[at], " ", badge(map.healths[map.health[at]])), pairs(rows));
  }
}
