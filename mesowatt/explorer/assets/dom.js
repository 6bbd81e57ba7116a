// Builds elements. Strings always become text nodes, so no name in a trace can be taken for markup.

export const byId = (id) => document.getElementById(id);
export const colour = (name) =>
  getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
export const FONT = "11px system-ui, sans-serif";

const present = (children) => children.flat(3).filter((child) => child || child === 0);

/** el("td.number", { title: "..." }, children...); the properties may be left out. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    const { style, dataset, ...properties } = children.shift();
    Object.assign(node, properties);
    Object.assign(node.style, style);
    Object.assign(node.dataset, dataset);
  }
  node.append(...present(children));
  return node;
}

export const fill = (node, ...children) => node.replaceChildren(...present(children));
export const link = (text, onclick) => el("button.link", { onclick, title: text }, text);
export const badge = (state) => el("span.badge", { dataset: { state } }, state);
export const swatch = (background) => el("i.swatch", { style: { background } });
export const listed = (nodes) => nodes.flatMap((node, at) => (at ? [", ", node] : [node]));

/** Each column is { title, cell(row), number?, wide? }. Those that are `wide` go where there is no room. */
export function table(columns, rows, decorate = () => ({})) {
  const kind = (column) => (column.number ? ".number" : "") + (column.wide ? ".wide" : "");
  const head = el(
    "tr",
    columns.map((column) => el(`th${kind(column)}`, column.head ?? {}, column.title)),
  );
  const line = (row) =>
    el(
      "tr",
      decorate(row),
      columns.map((column) => el(`td${kind(column)}`, column.cell(row))),
    );
  return el("div.scrolls", el("table", el("thead", head), el("tbody", rows.map(line))));
}

/** Names and values. A pair without a value is left out. */
export function pairs(entries) {
  const given = entries.filter(([, value]) => value);
  return el(
    "dl",
    given.map(([name, value]) => el("div", el("dt", name), el("dd", value))),
  );
}

/** A heading that sorts by `key` when clicked. `sort` is the present key, after a minus if the highest come first. */
export function sorting(title, key, sort, onSort, highestFirst) {
  const order = sort === key ? "ascending" : sort === `-${key}` ? "descending" : null;
  const next = order === "ascending" || (!order && highestFirst) ? `-${key}` : key;
  return { title: link(title, () => onSort(next)), head: { ariaSort: order, dataset: { sort: key } } };
}

export function showTip(event, ...children) {
  const tip = byId("tip");
  fill(tip, ...children);
  tip.hidden = false;
  const { width, height } = tip.getBoundingClientRect();
  const [x, y] = [event.clientX, event.clientY];
  tip.style.left = `${Math.max(4, x + width + 30 > innerWidth ? x - width - 14 : x + 14)}px`;
  tip.style.top = `${Math.max(4, y + height + 30 > innerHeight ? y - height - 14 : y + 14)}px`;
}

export const hideTip = () => (byId("tip").hidden = true);
