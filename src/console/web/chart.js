import { h, patch } from "./dom.js";
import { clock, modelLabel } from "./format.js";

const HEIGHT = 132;
const MARGIN = { top: 8, right: 4, bottom: 20, left: 50 };
const KEY_STEPS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };

/** A round number at or above `value`, whose half is round too. */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 3, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

export const knownValues = (points) => points.map(({ value }) => value).filter(Number.isFinite);

/** An axis has the `levels` that are ruled, and tells how far up a value is, from 0 to 1. */
export const linearAxis = (least) => (values) => {
  const top = ceiling(Math.max(least, ...values));
  return { levels: [0, top / 2, top], share: (value) => value / top };
};

/** So that one wake of a minute does not flatten every other line. */
export function logarithmicAxis(values) {
  const powers = values.length ? values.map(Math.log10) : [-1.5];
  const low = Math.max(-3, Math.floor(Math.min(...powers)));
  const high = Math.max(low + 2, Math.ceil(Math.max(...powers)));
  return {
    levels: Array.from({ length: high - low + 1 }, (_, i) => 10 ** (low + i)),
    share: (value) => Math.max(0, Math.log10(value) - low) / (high - low),
  };
}

/** An SVG path that breaks where nothing is known. A lone point is drawn as a dot. */
export function pathOf(points, x, y) {
  return points
    .map(({ time, value, joined }, i) => {
      if (!Number.isFinite(value)) return "";
      const at = `${x(time).toFixed(1)} ${y(value).toFixed(1)}`;
      return joined && Number.isFinite(points[i - 1].value) ? `L${at}` : `M${at}h0`;
    })
    .join("");
}

/** Lines over time, whose values the pointer or the arrow keys read out. */
export class Chart {
  #cursor = null; // The time of the sample that is read out.
  #view = null;

  constructor({ format, tick = format, axis }) {
    Object.assign(this, { format, tick, axis });
    this.caption = h("figcaption");
    this.plot = h("div.plot", { tabindex: 0, role: "application", "aria-roledescription": "chart" });
    this.readout = h("div.readout", { hidden: "" });
    this.spoken = h("div.unseen", { role: "status" });
    this.element = h("figure", this.caption, this.plot, this.readout, this.spoken);
    this.plot.addEventListener("pointermove", (event) => this.#point(event));
    this.plot.addEventListener("keydown", (event) => this.#step(event));
    for (const type of ["pointerleave", "blur"]) this.plot.addEventListener(type, () => this.#moveTo(null));
    new ResizeObserver(() => this.#draw()).observe(this.plot);
  }

  /** `view` has a title, the present `total`, the `end` and `span` of its time, and its `lines`. */
  show(view) {
    this.#view = view;
    patch(this.caption, h("span", view.title), h("strong", this.format(view.total)));
    this.plot.ariaLabel = `${view.title}, by model. The arrow keys read its values.`;
    this.#draw();
  }

  get #times() {
    return this.#view?.lines[0]?.points.map((point) => point.time) ?? [];
  }

  #x = (time) => {
    const right = this.plot.clientWidth - MARGIN.right;
    return right - ((this.#view.end - time) / this.#view.span) * (right - MARGIN.left);
  };

  #point(event) {
    const x = event.clientX - this.plot.getBoundingClientRect().left;
    this.#moveTo(this.#times.find((time) => this.#x(time) >= x) ?? this.#times.at(-1) ?? null);
  }

  #step(event) {
    const times = this.#times;
    if (event.key === "Escape") this.#moveTo(null);
    if (!Object.hasOwn(KEY_STEPS, event.key) || !times.length) return;
    event.preventDefault();
    const from = times.includes(this.#cursor) ? times.indexOf(this.#cursor) : times.length;
    this.#moveTo(times[Math.max(0, Math.min(times.length - 1, from + KEY_STEPS[event.key]))]);
    this.spoken.textContent = this.readout.innerText;
  }

  #moveTo(time) {
    this.#cursor = time;
    this.#draw();
  }

  #draw() {
    if (!this.#view) return;
    const { lines, end, span } = this.#view;
    const width = this.plot.clientWidth;
    const x = this.#x;
    const { levels, share } = this.axis(lines.flatMap((line) => knownValues(line.points)));
    const [top, bottom] = [MARGIN.top, HEIGHT - MARGIN.bottom];
    const y = (value) => bottom - share(value) * (bottom - top);
    const at = this.#times.indexOf(this.#cursor);
    const level = (value) => [
      h("line.grid", { x1: MARGIN.left, x2: x(end), y1: y(value), y2: y(value) }),
      h("text", { x: MARGIN.left - 8, y: y(value) + 3.5, "text-anchor": "end" }, value ? this.tick(value) : "0"),
    ];
    const marker = ({ points, colour }) =>
      Number.isFinite(points[at].value) &&
      h(`circle.${colour}`, { cx: x(this.#cursor), cy: y(points[at].value), r: 3 });
    const middle = { x: x(end - span / 2), y: top + (bottom - top) / 4 + 4, "text-anchor": "middle" };
    patch(
      this.plot,
      h("svg", { width, height: HEIGHT, "aria-hidden": true },
        h("g", levels.map(level)),
        h("text", { x: MARGIN.left, y: HEIGHT - 3 }, `${span / 60_000} min ago`),
        h("text", { x: x(end), y: HEIGHT - 3, "text-anchor": "end" }, "now"),
        !lines.length && h("text", middle, "No requests yet"),
        lines.map((line) => h(`path.line.${line.colour}`, { d: pathOf(line.points, x, y) })),
        at >= 0 && h("line.cursor", { x1: x(this.#cursor), x2: x(this.#cursor), y1: bottom, y2: top }),
        at >= 0 && lines.map(marker)),
    );
    this.#readOut(at);
  }

  #readOut(at) {
    this.readout.hidden = at < 0;
    if (at < 0) return;
    const row = ({ name, colour, points }) =>
      h("p", h(`i.swatch.${colour}`), h("bdi", modelLabel(name)), h("b", this.format(points[at].value)));
    patch(this.readout, h("time", clock(this.#cursor)), this.#view.lines.map(row));
  }
}
