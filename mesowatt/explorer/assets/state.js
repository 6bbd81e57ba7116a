// What is shown. All of it is in the address, so a link restores the view and Back undoes a step.

const NUMBERS = ["from", "to", "last", "first", "stop", "at", "page", "side"];
const TEXTS = ["run", "other", "search", "colour", "scope", "sort", "during", "job", "framework", "show"];
const listeners = [];

export const state = {};
/** The keys that open the details. */
export const NO_DETAILS = { job: null, framework: null, at: null, show: null, side: null };
export const WHOLE = { from: null, to: null, last: null, first: null, stop: null };

function read() {
  const query = new URLSearchParams(location.hash.slice(1));
  const number = (text) => (text && Math.abs(text) < 1e14 ? Number(text) : null);
  const found = Object.fromEntries([
    ...TEXTS.map((key) => [key, query.get(key) || null]),
    ...NUMBERS.map((key) => [key, number(query.get(key))]),
  ]);
  return found.from !== null && found.to > found.from ? found : { ...found, from: null, to: null };
}

function adopt(values) {
  const changed = new Set(Object.keys(values).filter((key) => state[key] !== values[key]));
  Object.assign(state, values);
  if (changed.size)
    listeners.forEach((listener) => listener((...keys) => keys.some((key) => changed.has(key))));
}

let writing;

/** A `passing` change, such as one turn of the wheel, is no step in the history. */
export function change(values, passing = false) {
  const write = () => {
    const hash = `#${new URLSearchParams(Object.entries(state).filter(([, value]) => (value ?? "") !== ""))}`;
    if (hash !== location.hash) history[passing ? "replaceState" : "pushState"](null, "", hash);
  };
  adopt(values);
  clearTimeout(writing);
  if (passing)
    writing = setTimeout(write, 150); // browsers limit how often the address may change
  else write();
}

/** The listener gets a function that tells whether any of some keys changed. */
export const onChange = (listener) => listeners.push(listener);
export const clear = (values) =>
  change({ ...Object.fromEntries(Object.keys(state).map((key) => [key, null])), ...values });

Object.assign(state, read());
addEventListener("popstate", () => adopt(read()));
