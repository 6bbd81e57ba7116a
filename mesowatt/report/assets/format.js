// Numbers and times for people, and the page's data. The scripts in this folder share one scope.

const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const STATES = { preempted: "pre-empted" };
const known = (value) => value !== null && value !== undefined;
const number = (value) => (Math.abs(value) < 1000 ? DIGITS : WHOLE).format(value);
const two = (value) => String(value).padStart(2, "0");

function duration(seconds) {
  if (seconds < 59.95) return `${Number(seconds.toPrecision(3))} s`;
  const units = [[DAY, "d"], [HOUR, "h"], [MINUTE, "min"], [1, "s"]];
  const [[large, name], [small, part]] = units.slice(units.findIndex(([size], at) => seconds >= size - units[at + 1][0] / 2));
  const rounded = Math.round(seconds / small) * small;
  const rest = (rounded % large) / small;
  return `${WHOLE.format(Math.floor(rounded / large))} ${name}${rest ? ` ${rest} ${part}` : ""}`;
}

/** A time of the run, as precisely as makes sense within a view of `span` seconds. */
function clock(t, span = Infinity) {
  const decimals = span < 10 ? 3 : span < 1000 || (span === Infinity && t < 1000) ? 1 : 0;
  const exact = Number(t.toFixed(decimals));
  if (exact < 1000) return `${exact} s`;
  const [days, hours, minutes] = [exact / DAY, (exact % DAY) / HOUR, (exact % HOUR) / MINUTE].map(Math.floor);
  const seconds = (exact % MINUTE).toFixed(decimals).padStart(decimals ? 3 + decimals : 2, "0");
  return `${days ? `${days} d ` : ""}${hours}:${two(minutes)}:${seconds}`;
}

const date = (t, epoch) => (known(epoch) ? new Date(Math.round(t + epoch) * 1000).toUTCString().slice(5).replace("GMT", "UTC") : "");

const UNITS = {
  number,
  duration,
  hourly: (value) => `${number(value)} in the hour`,
  share: (value) => `${Number((100 * value).toFixed(1))}%`,
  watts: (value) => (value < 1e5 ? `${number(value)} W` : `${number(value / 1000)} kW`),
};

/** Children that are strings become text, never markup. */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className ? { className } : {});
  made.append(...children.filter(Boolean));
  return made;
}

function dot(colour) {
  const made = element("i", "dot");
  made.style.background = colour;
  return made;
}

function unpacked({ count, columns }) {
  const entries = Object.entries(columns);
  return Array.from({ length: count }, (_, at) => Object.fromEntries(entries.map(([name, all]) => [name, all[all.length > 1 ? at : 0]])));
}

/** The place of the last of these rising numbers that is at most `x`, or -1. */
function before(numbers, x) {
  let [low, high] = [0, numbers.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (numbers[middle] <= x) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}
