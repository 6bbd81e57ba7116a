// One range of time for all charts that have a time axis.

const MOST_STEPS_DRAWN = 4000;
const TICKS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, ...[1, 2, 3, 6, 12].map((hours) => hours * HOUR)];
const charts = [];
let range = null; // in seconds; null shows each run whole

const overTime = (chart) => Boolean(chart.reading && !chart.reading.across);
const timeCharts = () => charts.filter((chart) => chart.view && overTime(chart));
const inSight = (chart) => (({ top, bottom }) => bottom > 0 && top < innerHeight)(chart.place.getBoundingClientRect());
const shownBy = (chart) => range ?? chart.whole;

/** Hands a compiled chart's time axis over to the signal `zoomed`. */
function makeZoomable(spec) {
  spec.signals = [...(spec.signals ?? []), { name: "zoomed", value: null }];
  spec.scales.find((scale) => scale.name === "x").domainRaw = { signal: "zoomed && zoomed.domain" };
  for (const axis of spec.axes.filter((each) => each.scale === "x")) {
    axis.values = { signal: "zoomed && zoomed.ticks" };
    Object.assign(axis, { tickCount: { signal: `zoomed && zoomed.ticks ? 99 : ${axis.tickCount}` }, labelFlush: 20 });
    if (!axis.title) continue;
    axis.title = { signal: `zoomed && zoomed.labels ? 'Time' : ${JSON.stringify(axis.title)}` };
    const text = { signal: "zoomed && zoomed.labels ? zoomed.labels[indexof(zoomed.ticks, datum.value)] : datum.label" };
    axis.encode = { labels: { update: { text } } };
  }
}

/** Round times of the clock: 12.347 days would mean nothing to a reader. */
function ticksOf([from, to], size, pixels) {
  const least = (to - from) / Math.max(2, pixels / 95);
  if (size === 1) return {};
  const decade = (value) => [1, 2, 5, 10].map((factor) => factor * 10 ** Math.floor(Math.log10(value))).find((each) => each >= value);
  const step = least < 1 ? decade(least) : (TICKS.find((each) => each >= least) ?? DAY * decade(Math.max(1, least / DAY)));
  const first = Math.ceil(from / step);
  const times = Array.from({ length: Math.floor(to / step) - first + 1 }, (_, at) => (first + at) * step);
  const label = (t) => (step >= DAY ? `${t / DAY} d` : clock(t, step < 1 ? 1 : Infinity).replace(step < MINUTE ? "" : /:00$/, ""));
  return { ticks: times.map((t) => t / size), labels: times.map(label) };
}

/** Where a series is drawn as bins and few enough of its steps are in the range, those stand in for them. */
function rowsWithin(chart) {
  const { exact = [], y } = chart.reading;
  let rows = chart.rows;
  for (const [series, [times, values]] of range ? exact : []) {
    const [first, last] = [Math.max(0, before(times, range[0])), before(times, range[1]) + 2];
    if (last - first > MOST_STEPS_DRAWN || !chart.lines.has(series)) continue;
    const steps = times.slice(first, last).map((t_s, at) => ({ series, t_s, [y]: values[first + at] }));
    rows = [...rows.filter((row) => row.series !== series), ...steps];
  }
  return rows;
}

async function catchUp(chart) {
  if (chart.range === range || chart.busy) return;
  [chart.range, chart.busy] = [range, true];
  const { view, reading } = chart;
  const rows = rowsWithin(chart);
  if (rows !== chart.drawn) view.data("rows", (chart.drawn = rows).map((row) => ({ ...row })));
  view.signal("zoomed", range && { domain: range.map((t) => t / reading.size), ...ticksOf(range, reading.size, view.width()) });
  await view.runAsync();
  chart.busy = false;
  outline(chart);
  await catchUp(chart);
}

/** Charts out of sight follow once the range has rested, so that dragging stays smooth. */
let resting;
function zoomTo(wanted) {
  const wholes = timeCharts().flatMap((chart) => chart.whole);
  const [first, last] = [Math.min(...wholes), Math.max(...wholes)];
  const span = wanted && Math.max(wanted[1] - wanted[0], 0.01);
  const from = wanted && Math.max(first, Math.min(wanted[0], last - span));
  range = wanted && span < last - first ? [from, from + span] : null;
  const bar = document.getElementById("zoom");
  bar.hidden = !range;
  bar.querySelector("output").textContent = range ? `${clock(range[0], span)} to ${clock(range[1], span)}` : "";
  timeCharts().filter(inSight).forEach(catchUp);
  document.body.ariaBusy = true;
  clearTimeout(resting);
  resting = setTimeout(async () => {
    for (const chart of timeCharts()) await catchUp(chart).then(pause);
    document.body.ariaBusy = timeCharts().some((chart) => chart.range !== range);
  }, 200);
}

const pause = () => new Promise((resume) => setTimeout(resume));
const scaled = ([from, to], factor, about = (from + to) / 2) => [about + (from - about) * factor, about + (to - about) * factor];
const moved = ([from, to], by) => [from + by, to + by];

function listenForZoom(chart) {
  const { place } = chart;
  const brush = element("div", "brush");
  let drag = null;
  place.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    const factor = Math.exp(Math.max(-0.5, Math.min(0.5, event.deltaY / 200)));
    zoomTo(scaled(shownBy(chart), factor, pointAt(chart, event).value));
  }, { passive: false });
  place.addEventListener("dblclick", () => zoomTo(null));
  place.addEventListener("pointerdown", (event) => {
    const from = pointAt(chart, event);
    if (event.button || !from.inside) return;
    drag = { from, shown: shownBy(chart), pans: event.shiftKey };
    place.setPointerCapture(event.pointerId);
  });
  place.addEventListener("pointermove", (event) => {
    if (!drag) return;
    const [{ from, shown }, to] = [drag, pointAt(chart, event)];
    if (drag.pans) zoomTo(moved(shown, ((from.x - to.x) / chart.view.width()) * (shown[1] - shown[0])));
    else cover(chart, brush, Math.min(from.x, to.x), 0, Math.abs(from.x - to.x), chart.view.height());
  });
  for (const type of ["pointerup", "pointercancel"]) {
    place.addEventListener(type, (event) => {
      const to = pointAt(chart, event);
      if (type === "pointerup" && drag && !drag.pans && Math.abs(to.x - drag.from.x) > 5) {
        zoomTo([drag.from.value, to.value].sort((a, b) => a - b));
        stopPointing();
      }
      drag = null;
      brush.remove();
    });
  }
}

const ZOOM_BUTTONS = {
  earlier: () => moved(range, (range[0] - range[1]) / 2),
  later: () => moved(range, (range[1] - range[0]) / 2),
  in: () => scaled(range, 0.5),
  out: () => scaled(range, 2),
  reset: () => null,
};
for (const button of document.querySelectorAll("#zoom button")) {
  button.addEventListener("click", () => zoomTo(ZOOM_BUTTONS[button.name]()));
}
