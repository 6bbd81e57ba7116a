// The list of jobs: search, order, and a click that shows one on the charts.

const JOBS_AT_ONCE = 15;
const lists = JSON.parse(document.getElementById("job-data")?.textContent ?? "[]");
const jobs = lists.flatMap((list) => unpacked(list).map((job) => Object.assign(job, { list })));
const byName = new Map(jobs.map((job) => [`${job.list.run}\n${job.job}`, []]));
for (const job of jobs) byName.get(`${job.list.run}\n${job.job}`).push(job);

function jobNamed(run, { job, framework }) {
  const found = (byName.get(`${run}\n${job}`) ?? []).filter((each) => (framework ?? each.framework) === each.framework);
  return found.length === 1 ? found[0] : null;
}

function troubleOf(job) {
  const lost = (job.attempt ?? 1) - 1 - (job.preemptions ?? 0);
  const times = (count) => (count > 1 ? ` ${count} times` : "");
  const all = [job.deadline_missed && "missed its deadline", job.preemptions && `pre-empted${times(job.preemptions)}`, lost > 0 && `lost${times(lost)}`, job.reason];
  return all.filter(Boolean).join(", ");
}

function showOnCharts(job) {
  const wholes = timeCharts().filter((chart) => chart.reading.run === job.list.run);
  const end = job.end ?? Math.max(job.submit, ...wholes.map((chart) => chart.whole[1]));
  picked = job;
  zoomTo(scaled([job.submit, Math.max(end, job.submit + 1)], 1.2));
  timeCharts().forEach((chart) => outline(chart));
  wholes[0]?.place.closest("figure").scrollIntoView();
}

function listJobs(section) {
  const [input, table, count, more] = ["input", "table", "output", ".more"].map((each) => section.querySelector(each));
  const varies = (key) => jobs.some((job) => job[key] !== jobs[0][key]);
  const seconds = (value, least) => value >= least && `${WHOLE.format(value)} s`;
  const time = (key) => (job) => (known(job[key]) ? [clock(job[key]), date(job[key], job.list.epoch) || seconds(job[key], 1000)] : ["-"]);
  const length = (value) => (known(value) ? [duration(value), seconds(value, 60)] : ["-"]);
  const plain = (title, key) => (varies(key) ? [{ title, key, words: true, cell: (job) => [job[key]] }] : []);
  for (const job of jobs) job.ran = known(job.end) && known(job.start) ? job.end - job.start : null;
  const columns = [
    { title: "Job", key: "job", words: true },
    ...[["Framework", "framework"], ["User", "user"], ["Account", "account"], ["QOS", "qos"]].flatMap((each) => plain(...each)),
    { title: "Submitted", key: "submit", cell: time("submit") },
    { title: "Wait", key: "wait", cell: (job) => length(job.wait) },
    { title: "Start", key: "start", cell: time("start") },
    { title: "Run time", key: "ran", cell: (job) => length(job.ran) },
    { title: "State", key: "state", words: true, cell: (job) => [job.state, troubleOf(job)] },
  ];
  const alphabet = new Intl.Collator("en", { numeric: true });
  let [order, sign, most] = [columns.find((column) => column.key === "wait"), -1, JOBS_AT_ONCE];

  function row(job) {
    const name = element("button", "", job.job);
    name.title = "Show it on the charts";
    name.addEventListener("click", () => showOnCharts(job));
    const cells = columns.slice(1).map(({ cell, words }) => (([text, detail]) => element("td", words && "prose", text, element("small", "", detail)))(cell(job)));
    const run = lists.length > 1 && element("small", "", dot(job.list.colour), job.list.run);
    return element("tr", "", element("th", "name", name, run), ...cells);
  }

  function show() {
    const wanted = input.value.trim().toLowerCase();
    const words = wanted.split(/\s+/);
    const textOf = (job) => (job.text ??= [job.job, job.kind, job.user, job.account, job.qos, job.framework, job.state, troubleOf(job)].join("\n").toLowerCase());
    const found = jobs.filter((job) => words.every((word) => textOf(job).includes(word)));
    const named = (job) => job.job.toLowerCase() === wanted;
    const { key } = order;
    const compare = order.words ? alphabet.compare : (a, b) => a - b;
    found.sort((a, b) => named(b) - named(a) || known(b[key]) - known(a[key]) || sign * compare(a[key], b[key]));
    table.tBodies[0].replaceChildren(...found.slice(0, most).map(row));
    count.textContent = found.length ? `${number(Math.min(most, found.length))} of ${number(found.length)} shown` : "No listed job matches";
    more.hidden = found.length <= most;
    for (const column of columns) column.head.ariaSort = column === order ? (sign > 0 ? "ascending" : "descending") : null;
  }

  for (const column of columns) {
    column.head = element("th", column.key === "job" ? "name" : column.words && "prose", element("button", "", column.title));
    column.head.addEventListener("click", () => {
      [order, sign] = [column, column === order ? -sign : 1];
      show();
    });
  }
  table.tHead.append(element("tr", "", ...columns.map((column) => column.head)));
  input.addEventListener("input", () => ((most = JOBS_AT_ONCE), show()));
  more.addEventListener("click", () => ((most += 100), show()));
  show();
}

if (jobs.length) listJobs(document.getElementById("jobs"));
