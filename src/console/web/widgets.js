// Parts that several sections share. Buttons name a `data-action`, which main.js carries out.
import { h } from "./dom.js";
import { count } from "./format.js";

export const state = (name, label = name) => h("span.state", { "data-state": name }, label);

export const named = (namespace, name, separator = "/") =>
  h("bdi.name", { title: namespace ? namespace + separator + name : name },
    namespace && h("span.muted", namespace + separator), name);

export const empty = (...words) => h("p.empty.panel", words);

/** `share` is from 0 to 1. The figure always stands beside it, so it is decoration. */
export const bar = (share, width = 72) =>
  h("svg.bar", { width, height: 4, "aria-hidden": true },
    h("rect.track", { width, height: 4, rx: 2 }),
    h("rect", { width: Math.max(0, Math.min(1, share || 0)) * width, height: 4, rx: 2 }));

/** Whether each word of the filter is somewhere in `texts`. */
export function matches(filter, ...texts) {
  if (!filter) return true;
  const all = texts.flat(Infinity).join(" ").toLowerCase();
  return filter.split(/\s+/).every((word) => all.includes(word));
}

/** The items on a section's present page, and the buttons that turn it. */
export function paged(view, section, items, size) {
  const last = Math.max(0, Math.ceil(items.length / size) - 1);
  const page = (view.pages[section] = Math.max(0, Math.min(last, view.pages[section] ?? 0)));
  const shown = items.slice(page * size, (page + 1) * size);
  // A button that is really disabled would drop the focus.
  const turn = (by, label, sign, atEnd) =>
    h("button", {
      "data-action": "turn", "data-section": section, "data-by": by,
      "aria-label": `${label} page of ${section}`, "aria-disabled": atEnd,
    }, sign);
  const range = `${count(page * size + 1)}–${count(page * size + shown.length)} of ${count(items.length)}`;
  const pager = last > 0 &&
    h("div.pager", h("span", range), turn(-1, "Previous", "‹", page === 0), turn(1, "Next", "›", page === last));
  return { shown, pager };
}

export const heading = (title, summary, ...rest) => h("div.heading", h("h2", title), h("p.summary", summary), rest);

export const table = (name, headers, rows) =>
  h("div.panel.scrolls", h(`table.${name}`, h("thead", h("tr", headers)), h("tbody", rows)));

/** The row that follows an entry's own with its message. */
export const messageRow = (key, message, span) =>
  message && h("tr.told", { "data-key": `message ${key}` }, h("td.message", { colspan: span }, message));

export const columns = (...titles) => titles.map((title) => h("th", { scope: "col" }, title));

/** "3 serving · 1 asleep", in the order of the entries, which is worst first. */
export function census(entries) {
  const groups = Map.groupBy(entries, (entry) => entry.state);
  return [...groups].map(([name, group]) => `${count(group.length)} ${name}`).join(" · ");
}
