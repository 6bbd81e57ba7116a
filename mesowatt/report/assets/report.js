// Draws the charts one by one, so that the page can be read meanwhile.

const [NARROW_PX, PAPER_PX] = [470, 680];
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: "11px Helvetica, Arial, sans-serif" });
const layersOf = (spec) => [spec, ...(spec.layer ?? []).flatMap(layersOf)];

/** Gives each legend as many columns as fit in the signal `room`. */
function fitLegends(spec, room) {
  spec.signals = [...(spec.signals ?? []), { name: "room", value: room }];
  for (const legend of (spec.legends ?? []).filter((each) => each.columns)) {
    const { domain } = spec.scales.find((scale) => scale.name === (legend.fill ?? legend.stroke ?? legend.shape ?? legend.strokeDash));
    if (!Array.isArray(domain)) continue;
    const widths = domain.map((name) => Math.ceil(ruler.measureText(name).width) + (legend.symbolSize ? 35 : 27));
    const sum = widths.reduce((a, b) => a + b, 0);
    legend.columns = { signal: `room >= ${sum} ? ${widths.length} : max(1, floor(room / ${Math.max(1, ...widths)}))` };
    legend.labelLimit = { signal: "room - 20" };
  }
}

function widthOf({ place, spec, onPaper }) {
  const matrix = spec.encoding?.x?.type === "nominal" && spec.encoding.x.scale.domain;
  return Math.min(onPaper ? PAPER_PX : place.clientWidth, matrix ? 260 + 60 * matrix.length : Infinity);
}

async function draw(chart) {
  const { place, reading } = chart;
  const width = (chart.width = widthOf(chart));
  const spec = structuredClone((width < NARROW_PX && chart.narrow) || chart.spec);
  for (const layer of layersOf(spec)) {
    layer.params &&= layer.params.filter((each) => each.name !== "zoom"); // the page has one zoom for all
    if (reading) delete layer.encoding?.tooltip;
    const labels = layer.encoding?.y?.axis;
    if (labels?.labelLimit) labels.labelLimit = Math.min(width / 2, 400);
  }
  Object.assign(spec, { width, autosize: { type: "fit-x", contains: "padding" }, data: { name: "rows", values: chart.rows.map((row) => ({ ...row })) } });
  const patch = (compiled) => {
    fitLegends(compiled, width - 70);
    // So that an instant is at the same place in charts that stand above one another.
    for (const axis of compiled.axes) if (overTime(chart) && axis.scale === "y" && width > NARROW_PX) axis.minExtent = 58;
    if (overTime(chart)) makeZoomable(compiled);
    // Among thousands of bars, only those that are wide enough get a white edge.
    const edge = reading?.kind === "bars" && [compiled.marks[0].encode.update.strokeWidth].flat().at(-1);
    if (edge?.value === 0) {
      delete edge.value;
      edge.signal = "min(0.9, (scale('x', datum.end_s_shown) - scale('x', datum.start_s_shown)) / 12)";
    }
    chart.colours = compiled.scales.find((scale) => scale.name.endsWith("color"))?.name;
    return compiled;
  };
  // Thousands of SVG elements would make scrolling and zooming slow.
  const renderer = reading?.kind === "bars" && chart.rows.length > 2000 ? "canvas" : "svg";
  const [old, stage] = [chart.view, element("div")];
  const { view } = await vegaEmbed(stage, spec, { mode: "vega-lite", actions: false, renderer, patch, tooltip: reading ? false : tellOfMark });
  if (view.width() < width - 70) await view.signal("room", view.width()).resize().runAsync();
  old?.finalize();
  place.replaceChildren(stage);
  place.style.minHeight = "";
  if (chart.onPaper) place.previousElementSibling.classList.add("on-screen");
  Object.assign(chart, { view, range: null, drawn: chart.rows });
  if (reading && !old) listenForPointing(chart);
  if (!overTime(chart)) return;
  chart.whole = view.scale("x").domain().map((edge) => edge * reading.size);
  if (!old) listenForZoom(chart);
  await catchUp(chart);
}

// Charts that are drawn above a section would push it away from a link to it, so it is held until the reader moves.
let held = location.hash;
addEventListener("hashchange", () => (held = location.hash));
for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, () => (held = ""), { passive: true });

/** A wide chart that shrank to fit a page would have tiny text, and a browser does not wait for it to be redrawn. */
function copyForPaper(chart) {
  const { spec, narrow, reading, rows, lines } = chart;
  const place = element("div", "chart on-paper");
  chart.place.after(place);
  chart.copied = true;
  charts.push({ place, spec, narrow, reading, rows, lines, onPaper: true });
}

async function drawAll() {
  delete document.body.dataset.drawn;
  charts.filter((each) => !each.copied && widthOf(each) > 1.2 * PAPER_PX).forEach(copyForPaper);
  for (const chart of charts.filter((each) => each.width !== widthOf(each))) {
    const fresh = !chart.view;
    try {
      await draw(chart);
    } catch (error) {
      chart.place.textContent = `This chart could not be drawn: ${error.message}`;
      console.error(error);
    }
    if (held && fresh) document.getElementById(held.slice(1))?.scrollIntoView();
    await pause();
  }
  document.body.dataset.drawn = "all";
}

for (const place of document.querySelectorAll(".chart")) {
  const { spec, narrow, reading, ...data } = JSON.parse(place.textContent);
  const chart = { place, spec, narrow, reading, rows: unpacked(data) };
  chart.lines = reading?.series ? linesOf(chart) : new Map();
  charts.push(chart);
}
let [drawing, resizing] = [drawAll()];
addEventListener("resize", () => {
  clearTimeout(resizing);
  resizing = setTimeout(() => (drawing = drawing.then(drawAll)), 200);
});

// Paper cannot be unfolded.
let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  for (const each of folded) each.open = true;
});
addEventListener("afterprint", () => folded.forEach((each) => (each.open = false)));
