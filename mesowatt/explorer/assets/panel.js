// What every chart has: a title, a legend, and a way to save it.

import { range } from "./axis.js";
import { colour, el } from "./dom.js";

export class Panel {
  constructor(side, name, title) {
    Object.assign(this, { side, name, title });
    this.legend = el("span.legend");
    this.controls = el("span.controls");
    this.plot = el("div.plot", { role: "img", ariaLabel: `${title} over time` });
    const save = el(
      "button.quiet",
      { onclick: () => this.#save(), ariaLabel: `Save ${title} as a picture` },
      "Save",
    );
    const head = el("figcaption", el("h3", title), this.legend, this.controls, save);
    this.node = el("figure", { dataset: { panel: name } }, head, this.plot);
  }

  /** A PNG that can stand alone. The chart's `keys` are its legend, as pairs of a label and a colour. */
  #save() {
    const [chart, scale] = [this.plot.querySelector("canvas"), devicePixelRatio];
    if (!chart) return;
    const picture = el("canvas", { width: chart.width, height: chart.height + 48 * scale });
    const pen = picture.getContext("2d");
    pen.fillStyle = colour("card");
    pen.fillRect(0, 0, picture.width, picture.height);
    pen.drawImage(chart, 0, 48 * scale);
    pen.scale(scale, scale);
    pen.font = "12px system-ui, sans-serif";
    pen.fillStyle = colour("ink");
    const times = range()
      .map((t) => this.side.time(t))
      .join(" to ");
    pen.fillText(
      `${this.title}: ${this.side.name}, ${times}${this.side.clock.zone}`,
      10,
      18,
    );
    let x = 10;
    for (const [label, paint] of this.keys) {
      pen.fillStyle = paint;
      pen.fillRect(x, 29, 10, 10);
      pen.fillStyle = colour("ink");
      pen.fillText(label, x + 14, 38);
      x += pen.measureText(label).width + 28;
    }
    picture.toBlob((blob) => {
      const href = URL.createObjectURL(blob);
      el("a", { href, download: `${this.side.name}-${this.name}.png` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    });
  }
}
