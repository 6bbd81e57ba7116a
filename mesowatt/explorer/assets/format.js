// Numbers and times for people. Dates are in the run's --timezone, or UTC; a run without dates has its own clock.

const [MINUTE, HOUR, DAY] = [60, 3600, 86400];
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const two = (number) => String(number).padStart(2, "0");
const known = (format) => (value) => (value === null || value === undefined ? "–" : format(value));
const DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 4 });
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

export const number = known((value) => (Math.abs(value) < 1000 ? DIGITS : WHOLE).format(value));
export const percent = known((share) => `${Number((100 * share).toFixed(1))}%`);
export const some = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

function prefixed(value, unit) {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log10(Math.abs(value) || 1) / 3)));
  return `${DIGITS.format(Number((value / 1000 ** power).toFixed(4)))} ${["", "k", "M", "G", "T"][power]}${unit}`;
}

export const watts = known((value) => prefixed(value, "W"));
export const energy = known((joules) => prefixed(joules / HOUR, "Wh"));

export const duration = known((seconds) => {
  if (seconds < 0) return `−${duration(-seconds)}`;
  if (seconds && seconds < 0.9995) return `${Number((seconds * 1000).toPrecision(3))} ms`;
  if (seconds < 59.95) return `${Number(seconds.toPrecision(3))} s`;
  const units = [
    [DAY, "d"],
    [HOUR, "h"],
    [MINUTE, "min"],
    [1, "s"],
  ];
  const at = units.findIndex(([size], place) => seconds >= size - units[place + 1][0] / 2);
  const [[large, name], [small, part]] = units.slice(at);
  const rounded = Math.round(seconds / small) * small;
  const rest = (rounded % large) / small;
  return `${Math.floor(rounded / large)} ${name}${rest ? ` ${rest} ${part}` : ""}`;
});

const STEPS = [
  1,
  2,
  5,
  10,
  15,
  30,
  60,
  120,
  300,
  600,
  900,
  1800,
  ...[1, 2, 3, 6, 12].map((hours) => hours * HOUR),
];

function roundUp(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least);
}

/** Tells the times of one run. `epoch` is the Unix time of its t = 0, if it has dates. */
export class Clock {
  #fixed;
  #wall;

  constructor(epoch, zone) {
    this.epoch = epoch ?? null;
    this.#fixed = (this.epoch !== null && zone?.offset) || 0;
    this.zone = this.epoch === null ? "" : ` ${zone?.name ?? "UTC"}`; // to follow a time
    if (this.epoch === null || zone?.offset !== null) return;
    try {
      this.#wall = new Intl.DateTimeFormat("en", { timeZone: zone.name, timeZoneName: "longOffset" });
    } catch {
      this.zone = " UTC"; // this browser does not know that zone
    }
  }

  /** What to add to a time of the run for the seconds that clocks then showed. */
  #offset(t) {
    const east = this.#wall?.format((t + this.epoch) * 1000).match(/GMT([+-])(\d\d):(\d\d)/);
    const seconds = east ? (east[1] === "-" ? -1 : 1) * (east[2] * HOUR + east[3] * MINUTE) : this.#fixed;
    return (this.epoch ?? 0) + seconds;
  }

  /** When clocks showed these seconds. */
  #when(shown) {
    return shown - this.#offset(shown - this.#offset(shown - (this.epoch ?? 0)));
  }

  #parts(t, decimals = 0) {
    const exact = Number((t + this.#offset(t)).toFixed(decimals));
    const date = new Date(Math.floor(exact) * 1000);
    const seconds = two(date.getUTCSeconds()) + (exact % 1).toFixed(decimals).slice(1);
    const [hours, minutes] = [date.getUTCHours(), two(date.getUTCMinutes())];
    const day = `${date.getUTCDate()} ${MONTHS[date.getUTCMonth()]}`;
    return { days: Math.floor(exact / DAY), day, year: date.getUTCFullYear(), hours, minutes, seconds };
  }

  /** In full, and as precisely as makes sense within a view of `span` seconds. */
  time(t, span = Infinity) {
    if (t === null || t === undefined) return "–";
    const { days, day, year, hours, minutes, seconds } = this.#parts(t, span < 10 ? 3 : span < 600 ? 1 : 0);
    if (this.epoch !== null) return `${day} ${year} ${two(hours)}:${minutes}:${seconds}`;
    return `${days ? `${days} d ` : ""}${hours}:${minutes}:${seconds}`;
  }

  /** About `count` round times between the two, each with a short label. */
  ticks(from, to, count) {
    const [least, offset] = [(to - from) / Math.max(1, count), this.#offset(from)];
    if (this.epoch !== null && least > 14 * DAY) return this.#months(from, to, least);
    const step =
      least < 1
        ? roundUp(least)
        : (STEPS.find((each) => each >= least) ?? DAY * roundUp(Math.max(1, least / DAY)));
    const first = Math.ceil((from + offset) / step);
    const times = Array.from(
      { length: Math.floor((to + offset) / step) - first + 1 },
      (_, at) => (step > HOUR ? this.#when((first + at) * step) : (first + at) * step - offset),
    );
    return times.map((t) => [t, this.#label(t, step)]);
  }

  #label(t, step) {
    const { days, day, hours, minutes, seconds } = this.#parts(
      t,
      Math.max(0, Math.ceil(-Math.log10(step) - 1e-9)),
    );
    const midnight = !hours && !Number(minutes) && !Number(seconds);
    if (this.epoch === null)
      return midnight && (days || step >= DAY) ? `${days} d` : `${hours}:${minutes}:${seconds}`;
    return midnight ? day : `${two(hours)}:${minutes}${step < MINUTE ? `:${seconds}` : ""}`;
  }

  #months(from, to, least) {
    const months = least / (30.5 * DAY);
    const step = [1, 2, 3, 6].find((each) => each >= months) ?? 12 * roundUp(Math.max(1, months / 12));
    const year = new Date((from + this.#offset(from)) * 1000).getUTCFullYear();
    const ticks = [];
    for (let month = 0, t; (t = this.#when(Date.UTC(year, month) / 1000)) <= to; month += step) {
      if (t >= from) ticks.push([t, `${MONTHS[month % 12]} ${year + Math.floor(month / 12)}`]);
    }
    return ticks;
  }
}
