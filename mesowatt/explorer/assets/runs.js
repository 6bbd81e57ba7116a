// The list of a study's runs, to open one or to pair two.

import { byId, el, fill, link, sorting, table } from "./dom.js";
import * as format from "./format.js";
import { clear } from "./state.js";

const FIGURES = {
  finished: ["Finished", format.number],
  makespan_s: ["Makespan", format.duration],
  mean_wait_s: ["Mean wait", format.duration],
  energy_j: ["Energy", format.energy],
  peak_watts: ["Peak power", format.watts],
  cost: ["Cost", format.number],
};

let [sort, ticked] = ["name", []];

export function showRuns(listing) {
  const { title, runs } = listing;
  const [key, sign] = [sort.replace("-", ""), sort.startsWith("-") ? -1 : 1];
  const compare = (a, b) => (key === "name" ? a.localeCompare(b, "en", { numeric: true }) : a - b);
  const rows = runs.toSorted(
    (a, b) => (a[key] == null) - (b[key] == null) || sign * compare(a[key], b[key]) || 0,
  );
  const resort = (next) => {
    sort = next;
    showRuns(listing);
  };
  const pair = el(
    "button",
    { disabled: ticked.length < 2, onclick: () => clear({ run: ticked[0], other: ticked[1] }) },
    "Open side by side",
  );
  const tick = ({ target: { value, checked } }) => {
    ticked = checked ? [...ticked.slice(-1), value] : ticked.filter((name) => name !== value);
    for (const box of byId("runs").querySelectorAll("input")) box.checked = ticked.includes(box.value);
    pair.disabled = ticked.length < 2;
  };
  const box = ({ name }) =>
    el("input", {
      type: "checkbox",
      value: name,
      checked: ticked.includes(name),
      onchange: tick,
      ariaLabel: `Pair ${name}`,
    });
  const columns = [
    {
      ...sorting("Run", "name", sort, resort),
      cell: (run) => [box(run), link(run.name, () => clear({ run: run.name }))],
    },
    ...Object.entries(FIGURES)
      .filter(([name]) => runs.some((run) => run[name] != null))
      .map(([name, [heading, unit]]) => ({
        ...sorting(heading, name, sort, resort),
        number: true,
        cell: (run) => unit(run[name]),
      })),
  ];
  const hint = el(
    "span.legend",
    runs.length ? `${format.some(runs.length, "run")}. Open one, or tick two.` : "No run has begun yet.",
  );
  fill(byId("runs"), el("div.heading", el("h2", el("span.name", title)), hint, pair), table(columns, rows));
}
