// The pane of details: on a job, an instant, the reasons of all waits, or the differences between two runs.

import { ask, NoAnswer } from "./api.js";
import { sides } from "./axis.js";
import { badge, byId, el, fill, link, listed, pairs, swatch, table } from "./dom.js";
import * as format from "./format.js";
import { SERIES } from "./lines.js";
import { change, NO_DETAILS, state } from "./state.js";

const REASONS = {
  resources: ["No room", "blue"],
  priority: ["Behind other jobs", "amber"],
  reservation: ["It would delay a reserved job", "violet"],
  dependency: ["Earlier jobs had to end first", "muted"],
  limit: ["At a limit", "teal"],
  budget: ["No power left in the budget", "red"],
  boot: ["An agent was starting", "green"],
  policy: ["The policy's choice", "pink"],
};
const MOST_STRETCHES = 8;
const paint = (code) => `var(--${REASONS[code]?.[1] ?? "muted"})`;
const reason = (code) => el("span", swatch(paint(code)), REASONS[code]?.[0] ?? code);
const section = (title, ...children) =>
  el("section", { dataset: { part: title } }, el("h3", title), children);
const note = (text) => el("p.note", text);
const jobLink = (side, job, framework) => link(job, () => side.showJob(job, framework));
const hostLink = (side, host) => link(host, () => side.showHost(host));

let turn = 0;
let slow = new AbortController(); // browsers keep only six connections, which the charts need too

export async function showDetails() {
  const [mine, pane, side] = [++turn, byId("details"), sides[state.side ?? 0] ?? sides[0]];
  const shown =
    state.show === "waits" ? waits : state.show === "differences" && sides[1] ? differences : null;
  const show = side && (state.job ? job : state.at !== null ? instant : shown);
  pane.hidden = !show;
  pane.ariaBusy = Boolean(show);
  slow.abort();
  slow = new AbortController();
  const jobs = await Promise.all(sides.map((each) => show === job && lookUp(each)));
  if (mine !== turn) return;
  sides.forEach((each, at) => {
    each.chosen = jobs[at];
    each.panels.hosts.outline();
  });
  if (!show) return;
  const [title, ...body] = await show(side);
  if (mine !== turn) return;
  const close = el(
    "button.quiet",
    { onclick: () => change(NO_DETAILS), ariaLabel: "Close", title: "Close (Esc)" },
    "✕",
  );
  const letter = sides.length > 1 && show !== differences && el("span.letter", "AB"[side.index]);
  fill(pane, el("div.heading", el("h2", letter, title), close), body);
  pane.ariaBusy = false;
}

/** In a run that is still going, or still being read, the open job may have moved on. */
export async function keepUp(side) {
  if (state.job && (await lookUp(side))?.state !== side.chosen?.state) await showDetails();
}

function lookUp(side) {
  return ask("job", { run: side.name, job: state.job, framework: state.framework }).catch((error) => {
    if (!(error instanceof NoAnswer)) throw error;
  });
}

/** A part that is filled in once the server has worked it out. */
function later(question, parameters, render) {
  const node = el(
    "div",
    { ariaBusy: true },
    note("Working this out from the trace. The first time takes longest."),
  );
  const done = (content) => {
    fill(node, content);
    node.ariaBusy = false;
  };
  ask(question, parameters, slow.signal).then(
    (answer) => done(render(answer)),
    (error) => done(note(error.message)),
  );
  return node;
}

function job(side) {
  const { chosen } = side;
  if (!chosen)
    return [
      state.job,
      note(side.facts?.figures ? "This run has no such job." : "The trace is still being read."),
    ];
  const owner = (key) =>
    chosen[key] && link(chosen[key], () => change({ search: `${key}:${chosen[key]}`, page: null }));
  const facts = pairs([
    ["Kind", chosen.kind !== chosen.job && owner("kind")],
    ["User", owner("user")],
    ["Account", owner("account")],
    ["Framework", side.facts?.frameworks > 1 && owner("framework")],
    ["CPUs", format.number(chosen.cpus)],
    ["Submitted", side.time(chosen.submit)],
    [
      chosen.wait > 0 ? ["Waited ", el("i.key.wait", { title: "As marked above the hosts" })] : "Waited",
      format.duration(chosen.wait),
    ],
    ["Started", chosen.start !== null && side.time(chosen.start)],
    ["Ran for", chosen.run_time !== null && format.duration(chosen.run_time)],
    ...sides
      .filter((other) => other !== side && other.chosen)
      .map((other) => [
        `In ${"AB"[other.index]}`,
        link(`waited ${format.duration(other.chosen.wait)}`, () =>
          other.showJob(chosen.job, chosen.framework),
        ),
      ]),
  ]);
  const why = later("why", { run: side.name, job: chosen.job, framework: chosen.framework }, (told) =>
    explained(side, told),
  );
  return [
    [el("span.name", { title: chosen.job }, chosen.job), badge(chosen.state)],
    facts,
    el("button", { onclick: () => side.zoomToJob(side.chosen) }, "Zoom to this job"),
    section("Why it waited", why),
    chosen.attempts.length > 0 &&
      section(
        "Where it ran",
        chosen.attempts.map((each) => attempt(side, each, chosen.attempts.length)),
      ),
    chosen.start !== null && section("Beside it", beside(side, chosen)),
  ];
}

function attempt(side, { attempt: number, start, end, launched, state: outcome, hosts, tasks }, count) {
  const time =
    start === null
      ? `Launched at ${side.time(launched)}`
      : `${side.time(start)}${end === null ? "" : `, for ${format.duration(end - start)}`}`;
  const more = tasks > hosts.length && ` and ${format.number(tasks - hosts.length)} more`;
  return el(
    "div.item",
    el("p", count > 1 && `${number}. `, time, " ", badge(outcome)),
    el("p.note", listed(hosts.map((host) => hostLink(side, host))), more),
  );
}

function beside(side, { beside: rows, neighbours }) {
  const columns = [
    { title: "Job", cell: (row) => jobLink(side, row.job, row.framework) },
    { title: "Host", cell: (row) => el("span.name", row.host) },
    { title: "Together", number: true, cell: (row) => format.duration(row.seconds) },
  ];
  if (!rows.length) return note("It had its hosts to itself.");
  return [
    table(columns, rows),
    neighbours > rows.length && note(`The ${rows.length} longest of ${format.number(neighbours)} tasks.`),
  ];
}

function explained(side, { reasons, slowed, framework, reason: fate, queue_known: known }) {
  const length = (each) => each.end - each.start;
  const totals = new Map();
  for (const each of reasons) totals.set(each.code, (totals.get(each.code) ?? 0) + length(each));
  const longest = reasons
    .toSorted((a, b) => length(b) - length(a))
    .slice(0, MOST_STRETCHES)
    .sort((a, b) => a.start - b.start);
  const whole = reasons.reduce((sum, each) => sum + length(each), 0);
  const piece = (each) =>
    el("i", { style: { flexGrow: (1000 * length(each)) / whole, background: paint(each.code) } });
  const stretch = (each) =>
    el(
      "div.item",
      { style: { borderColor: paint(each.code) } },
      el("p", `${side.time(each.start)}, for ${format.duration(length(each))}`),
      el(
        "p.note",
        each.detail
          ? each.detail[0].toUpperCase() + each.detail.slice(1)
          : (REASONS[each.code]?.[0] ?? each.code),
        each.blockers.length > 0 && [
          ": ",
          listed(each.blockers.map((name) => jobLink(side, name, framework))),
        ],
      ),
    );
  return [
    fate && el("p", `Outcome: ${fate}`),
    reasons.length ? el("div.stretches", reasons.map(piece)) : note(known ? "It did not wait." : "Its framework keeps its own queue, so its wait is not known."),
    pairs(
      [...totals]
        .sort((a, b) => b[1] - a[1])
        .map(([code, seconds]) => [reason(code), format.duration(seconds)]),
    ),
    longest.map(stretch),
    reasons.length > longest.length &&
      note(`The ${longest.length} longest of ${format.number(reasons.length)} stretches.`),
    slowed?.run_time_s > slowed?.full_speed_s &&
      section(
        "What slowed it",
        pairs([
          ["At full speed", format.duration(slowed.full_speed_s)],
          ["Caps added", format.duration(slowed.caps_s)],
          ["Neighbours added", format.duration(slowed.neighbours_s)],
          ["Other causes added", slowed.other_s > 0 && format.duration(slowed.other_s)],
        ]),
      ),
  ];
}

async function instant(side) {
  const drawn = await ask("draw", { run: side.name, t: state.at, scope: state.scope });
  const share = (part, whole) =>
    el("i.bar", el("i", { style: { width: `${whole ? (100 * part) / whole : 0}%` } }));
  const watts = { title: "Draw", number: true, cell: (row) => format.watts(row.watts) };
  const jobs = [
    { title: "Job", cell: (row) => jobLink(side, row.job, row.framework) },
    { title: "", cell: (row) => share(row.watts, drawn.jobs[0].watts) },
    { ...watts, title: "Above idle" },
  ];
  const hosts = [
    {
      title: "Host",
      cell: (row) => [hostLink(side, row.host), row.health !== "up" && [" ", badge(row.health)]],
    },
    { title: "Tasks", number: true, cell: (row) => format.number(row.tasks) },
    { title: "Cap", number: true, cell: (row) => (row.cap < 1 ? format.percent(row.cap) : "none") },
    watts,
  ];
  const most = (rows, all, noun) =>
    all > rows.length && note(`The ${rows.length} that drew most, of ${format.some(all, noun)}.`);
  return [
    `Power at ${side.time(drawn.t)}`,
    pairs([
      ["Of", state.scope],
      ["Draw", format.watts(drawn.watts)],
      ["Idle part", format.watts(drawn.idle)],
      ...Object.entries(drawn.limits).map(([name, value]) => [SERIES[name].label, format.watts(value)]),
    ]),
    section(
      "Who drew it",
      drawn.running ? table(jobs, drawn.jobs) : note("No job was running."),
      most(drawn.jobs, drawn.running, "running job"),
    ),
    section("Hosts", table(hosts, drawn.hosts), most(drawn.hosts, drawn.agents, "host")),
  ];
}

function waits(side) {
  const columns = [
    { title: "Reason", cell: (row) => el("span.wraps", reason(row.code)) },
    { title: "Jobs", number: true, cell: (row) => format.number(row.jobs) },
    { title: "Time", number: true, cell: (row) => format.duration(row.seconds) },
    { title: "Share", number: true, cell: (row) => format.percent(row.share) },
  ];
  return [
    "Why jobs waited",
    later("waits", { run: side.name }, (rows) =>
      rows.length ? table(columns, rows) : note("No job waited."),
    ),
  ];
}

function differences() {
  const [a, b] = sides;
  const signed = (seconds) => (seconds > 0 ? "+" : "") + format.duration(seconds);
  const columns = [
    { title: "Job", cell: (row) => jobLink(b, row.job, row.framework) },
    { title: "End", number: true, cell: (row) => signed(row.response_change_s) },
    { title: "Wait", number: true, cell: (row) => signed(row.wait_change_s) },
  ];
  const render = ({ same, first, sooner, later: slower, winners, losers, remarks }) => [
    remarks.map(note),
    first
      ? section(
          "The first decision that differs",
          pairs([
            ["Time", a.time(first.t)],
            ["Job", first.job && jobLink(a, first.job)],
          ]),
          ["a", "b"].map((key) => el("p.item", `${key.toUpperCase()}: ${first[key] || "nothing then"}`)),
        )
      : el("p", same ? "The runs are the same." : "The runs make the same decisions, with other results."),
    !same && el("p", `In B, ${format.some(sooner, "job")} ended sooner and ${format.number(slower)} later.`),
    winners.length > 0 && section("Won most in B", table(columns, winners)),
    losers.length > 0 && section("Lost most in B", table(columns, losers)),
  ];
  return ["Differences", later("diff", { run: a.name, other: b.name }, render)];
}
