// The values under the pointer.
//
// A chart's `reading` has its `kind` (bars, steps or slopes), and the `size` of its x axis's unit. That axis is
// time unless `across` names it. Lines also have the fields `series`, `x` and `y`, a `unit`, and perhaps `exact` steps.

const REACH_PX = 3; // so that a bar thinner than a pixel can be pointed at
const tip = document.getElementById("tip");
let picked = null; // the job that is outlined

function originOf({ view }) {
  const [[x, y], { left, top }] = [view.origin(), view.padding()];
  return [x + left, y + top];
}

/** In pixels of the plot, and as a `value` of the x axis in the data's unit. */
function pointAt(chart, event) {
  const { view, place, reading } = chart;
  const [box, [left, top]] = [place.getBoundingClientRect(), originOf(chart)];
  const [across, y] = [event.clientX - box.left - left, event.clientY - box.top - top];
  const x = Math.max(0, Math.min(view.width(), across));
  return { x, y, value: view.scale("x").invert(x) * reading.size, inside: Math.abs(x - across) < 2 && y >= 0 && y <= view.height() };
}

/** Lays an element over a part of the plot. */
function cover(chart, mark, x, y, width, height) {
  const [left, top] = originOf(chart);
  Object.assign(mark.style, { left: `${left + x}px`, top: `${top + y}px`, width: `${width}px`, height: `${height}px` });
  chart.place.append(mark);
}

/** Each line is a name, a value and perhaps a colour. */
function tell(event, [title, detail], lines) {
  const rows = lines.map(([name, value, colour]) => element("tr", "", element("th", "", colour && dot(colour), name), element("td", "", value)));
  tip.replaceChildren(element("b", "", title), element("small", "", detail), element("table", "", ...rows));
  tip.hidden = false;
  const { clientWidth, clientHeight } = document.documentElement;
  const beside = (at, size, room) => Math.max(4, at + 14 + size > room ? at - 14 - size : at + 14);
  tip.style.left = `${beside(event.clientX, tip.offsetWidth, clientWidth)}px`;
  tip.style.top = `${beside(event.clientY, tip.offsetHeight, clientHeight)}px`;
}

/** For the marks that Vega finds by itself: points, and the cells of a matrix. */
function tellOfMark(_, event, __, value) {
  if (!value) return stopPointing();
  const [first, ...rest] = Object.entries(value).filter(([, text]) => !["null", "NaN", "undefined"].includes(text));
  const named = ["Run", "Scenario"].includes(first[0]);
  tell(event, named ? [first[1]] : [], named ? rest : [first, ...rest]);
}

function linesOf({ rows, reading }) {
  const lines = new Map();
  for (const row of rows) {
    const name = row[reading.series];
    if (!lines.has(name)) lines.set(name, { xs: [], rows: [] });
    lines.get(name).xs.push(row[reading.x]);
    lines.get(name).rows.push(row);
  }
  for (const [name, exact] of reading.exact ?? []) if (lines.has(name)) lines.get(name).exact = exact;
  return lines;
}

function valueOf({ xs, rows, exact }, x, { kind, y, unit, across }) {
  const [at, format] = [before(xs, x), UNITS[unit]];
  const [row, next] = [rows[at], rows[at + 1]];
  if (across && kind === "steps") return format(row?.[y] ?? 0);
  if (row?.policy) return x <= row.end_s ? row.policy : null;
  if (!row || (!next && x > xs[at] && (kind === "steps" || across))) return null;
  if (kind === "slopes" && next) return format(row[y] + ((next[y] - row[y]) * (x - xs[at])) / (xs[at + 1] - xs[at]));
  if (exact) return format(exact[1][before(exact[0], x)]);
  if (!known(row.most) || row.most === row.least) return format(row[y]);
  return `mean ${format(row[y])}, from ${format(row.least)} to ${format(row.most)}`;
}

function boxOf({ view, reading }, row) {
  const [x, y] = [view.scale("x"), view.scale("y")];
  return [x(row.start_s / reading.size), y(row.top), x((row.end_s ?? row.start_s) / reading.size), y(row.bottom)];
}

function barAt(chart, { x, y }) {
  let [nearest, least] = [null, REACH_PX];
  for (const row of chart.rows) {
    const [left, top, right, bottom] = boxOf(chart, row);
    const distance = Math.hypot(Math.max(0, left - x, x - right), Math.max(0, top - y, y - bottom));
    if (distance <= least) [nearest, least] = [row, distance];
  }
  return nearest;
}

function aboutBar({ reading }, bar, span) {
  const when = (t) => known(t) && clock(t, span);
  if (!known(bar.job)) {
    return [[bar.hosts], [["From", when(bar.start_s)], ["To", when(bar.end_s)], ["Mean tasks on a host", number(bar.tasks_per_host)]]];
  }
  const job = jobNamed(reading.run, bar);
  const devices = bar.resource && `${bar.first}${bar.count > 1 ? ` to ${bar.first + bar.count - 1}` : ""}`;
  const lines = [
    ["Kind", bar.kind !== bar.job && bar.kind],
    ["User", job?.user],
    [bar.last_host ? "Hosts" : "Host", bar.last_host ? `${bar.host} to ${bar.last_host}` : bar.host],
    ["Hosts in all", bar.hosts > 1 && number(bar.hosts)],
    [bar.resource === "cpu" ? "Cores" : "GPUs", devices],
    ["Set", bar.label],
    ["Submitted", when(job?.submit)],
    ["Waited", known(job?.wait) && duration(job.wait)],
    ["Start", when(bar.start_s)],
    ["End", bar.state !== "running" && when(bar.end_s)],
    ["Ran for", known(bar.end_s) && duration(bar.end_s - bar.start_s)],
    ["Attempt", job?.attempt > 1 && bar.attempt && `${bar.attempt} of ${job.attempt}`],
    ["State", STATES[bar.state] ?? bar.state],
    ["Deadline", job?.deadline_missed && "missed"],
  ];
  return [[`Job ${bar.job}`, date(bar.start_s, reading.epoch)], lines.filter(([, value]) => value)];
}

/** Marks every piece of the job that is pointed at, or else of the one that was picked from the list. */
function outline(chart, job = picked) {
  chart.place.querySelectorAll(".outline").forEach((mark) => mark.remove());
  if (!known(job?.job) || chart.reading?.kind !== "bars") return;
  const mine = chart.rows.filter((row) => row.job === job.job && (row.framework ?? job.framework) === job.framework);
  for (const row of mine.slice(0, 500)) {
    const [left, top, right, bottom] = boxOf(chart, row);
    const [from, to] = [Math.max(0, left), Math.min(chart.view.width(), right)];
    if (from <= to) cover(chart, element("div", "outline"), from, top, to - from, bottom - top);
  }
}

function stopPointing() {
  tip.hidden = true;
  document.querySelectorAll(".cursor").forEach((mark) => mark.remove());
}

function point(chart, event) {
  stopPointing();
  const [{ reading, view }, at] = [chart, pointAt(chart, event)];
  const bar = reading.kind === "bars" && at.inside ? barAt(chart, at) : null;
  outline(chart, bar ?? picked);
  if (!at.inside) return;
  for (const other of overTime(chart) ? timeCharts().filter(inSight) : [chart]) {
    const x = other.view.scale("x")(at.value / other.reading.size);
    if (x >= 0 && x <= other.view.width()) cover(other, element("div", "cursor"), x, 0, 1, other.view.height());
  }
  const span = overTime(chart) && shownBy(chart)[1] - shownBy(chart)[0];
  const title = span ? [clock(at.value, span), date(at.value, reading.epoch)] : [`${reading.across} ${UNITS[reading.across_unit](at.value)}`];
  if (bar) return tell(event, ...aboutBar(chart, bar, span));
  const colourOf = (name) => name !== "policy" && view.scale(chart.colours)(name);
  const lines = [...chart.lines].map(([name, line]) => [name, valueOf(line, at.value, reading), colourOf(name)]);
  tell(event, title, lines.filter(([, value]) => value));
}

function listenForPointing(chart) {
  for (const type of ["pointermove", "pointerdown"]) chart.place.addEventListener(type, (event) => point(chart, event));
  chart.place.addEventListener("pointerleave", (event) => {
    if (event.pointerType === "touch") return; // a finger leaves as it lifts, just when the values can be seen
    stopPointing();
    outline(chart);
  });
}

addEventListener("scroll", stopPointing, { passive: true });
