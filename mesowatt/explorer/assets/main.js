// Puts the page together, and makes it follow the state in the address.

import { ask } from "./api.js";
import { KEYS, range, sides } from "./axis.js";
import { keepUp, showDetails } from "./details.js";
import { byId } from "./dom.js";
import * as format from "./format.js";
import { showRuns } from "./runs.js";
import { Side } from "./side.js";
import { change, clear, NO_DETAILS, onChange, state } from "./state.js";

let listing = await ask("runs");

function draw() {
  if (!sides.length) return;
  sides.forEach((side) => side.draw());
  const [[from, to], [side]] = [range(), sides];
  const zone = side.clock.zone;
  byId("range").textContent = !side.facts?.end
    ? ""
    : `${side.time(from)} to ${side.time(to)}${zone} · ${format.duration(to - from)}`;
}

function refresh() {
  draw(); // at once, with what there is
  sides.forEach((side) => side.refresh());
}

function onFrame(side) {
  draw();
  const stage = side.facts.loading || side.facts.status;
  if (side.stage === stage) return keepUp(side);
  side.stage = stage;
  showDetails();
  if (sides.length > 1) refresh(); // for their common span
}

function openRuns() {
  sides.splice(0).forEach((side) => side.close());
  const names = state.run ? [state.run, state.other].filter(Boolean) : [];
  sides.push(...names.map((name, index) => new Side(name, index, onFrame)));
  byId("sides").append(...sides.map((side) => side.node));
  byId("runs").hidden = names.length > 0;
  byId("tools").hidden = byId("hints").hidden = !names.length;
  byId("all-runs").hidden = !names.length || listing.runs.length < 2;
  byId("differences").hidden = names.length < 2;
  byId("search").value = state.search ?? "";
  document.title = `${names.join(" and ") || listing.title} · Mesowatt`;
  if (names.length) sides.forEach((side) => side.follow());
  else showRuns(listing);
  showDetails();
}

/** A study that is in progress gains runs. */
async function refreshListing() {
  if (sides.length) return;
  const latest = await ask("runs");
  if (JSON.stringify(latest) !== JSON.stringify(listing)) showRuns((listing = latest));
}

function listen() {
  const buttons = { earlier: "ArrowLeft", later: "ArrowRight", "zoom-in": "+", "zoom-out": "-", whole: "0" };
  for (const [id, key] of Object.entries(buttons)) byId(id).onclick = KEYS[key];
  byId("all-runs").onclick = () => clear();
  byId("differences").onclick = () => change({ ...NO_DETAILS, show: "differences" });
  byId("search").oninput = ({ target }) => change({ search: target.value.trim() || null, page: null }, true);
  byId("search").onkeydown = ({ key }) => {
    if (key === "Enter") sides[0].jobs.node.scrollIntoView({ behavior: "smooth" });
  };
  byId("copy").hidden = !navigator.clipboard; // browsers have none for plain HTTP off loopback
  byId("copy").onclick = async ({ target }) => {
    target.textContent = await navigator.clipboard.writeText(location.href).then(
      () => "Copied",
      () => "Not allowed",
    );
    setTimeout(() => (target.textContent = "Copy link"), 1500);
  };
  const keys = { ...KEYS, "/": () => byId("search").focus(), Escape: () => change(NO_DETAILS) };
  addEventListener("keydown", (event) => {
    const typing =
      event.target.matches?.("input[type=search], select") || event.ctrlKey || event.metaKey || event.altKey;
    if (typing || !sides.length || !Object.hasOwn(keys, event.key)) return;
    event.preventDefault();
    keys[event.key]();
  });

  let width = 0;
  new ResizeObserver(([{ contentRect }]) => {
    const resized = width && contentRect.width !== width;
    width = contentRect.width;
    if (resized) requestAnimationFrame(refresh);
  }).observe(byId("sides"));
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;
  for (const name of ["beforeprint", "afterprint"]) {
    addEventListener(name, () => {
      document.documentElement.classList.toggle("printing", name === "beforeprint");
      draw();
    });
  }
}

if (!state.run && listing.shown.length)
  change({ run: listing.shown[0], other: listing.shown[1] ?? null }, true);
onChange((changed) => {
  if (changed("run", "other")) return openRuns();
  if (changed("search") && byId("search").value.trim() !== (state.search ?? ""))
    byId("search").value = state.search ?? "";
  const moved = changed("from", "to", "last");
  if (moved || changed("first", "stop", "search", "colour", "scope")) refresh();
  if (changed("search", "sort", "page", "during", "job") || (moved && state.during))
    sides.forEach((side) => side.jobs.refresh());
  if (changed(...Object.keys(NO_DETAILS)) || (changed("scope") && state.at !== null)) showDetails();
  if (changed("at")) sides.forEach((side) => side.readOut());
});
listen();
openRuns();
setInterval(refreshListing, 3000);
