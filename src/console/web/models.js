// The table of models: what the cluster declares, joined by full name with what the routers saw.
import { knownValues, pathOf } from "./chart.js";
import { h } from "./dom.js";
import * as format from "./format.js";
import { census, empty, heading, matches, messageRow, named, paged, state, table } from "./widgets.js";

const PAGE = 10;
const WINDOW_MS = 60_000;
const STATES = ["failing", "degraded", "starting", "running", "serving", "asleep", "stopped", "done"];
const TROUBLED = new Set(STATES.slice(0, 3));
const names = new Intl.Collator("en", { numeric: true });

const severity = (row) => (row.state ? STATES.length - STATES.indexOf(row.state) : 0);
const largestFirst = (read) => (a, b) => (read(b) || 0) - (read(a) || 0);

const columnsFor = ({ percentile, overview }) => [
  { id: "name", title: "Model", compare: (a, b) => names.compare(a.key, b.key) },
  overview && { id: "state", title: "State", compare: largestFirst(severity) },
  overview && { id: "ready", title: "Ready", compare: largestFirst((row) => row.ready) },
  { id: "rate", title: "Requests/s", compare: largestFirst((row) => row.tally.rate) },
  { id: "ttft", title: `TTFT p${percentile}`, compare: largestFirst((row) => row.tally.firstToken(percentile)) },
  { id: "cache", title: "Cached", compare: largestFirst((row) => row.tally.cacheHits) },
  { id: "failed", title: "Failed", compare: largestFirst((row) => row.tally.failed) },
].filter(Boolean);

function declared(overview) {
  const models = (overview?.models ?? []).map((model) => ({
    ...model,
    key: format.fullName(model.namespace, model.servedName || model.name),
    note: model.kind === "InferencePool" ? "pool" : model.engine,
  }));
  const adapters = (overview?.adapters ?? []).map((adapter) => ({
    ...adapter,
    key: format.fullName(adapter.namespace, adapter.name),
    note: adapter.baseModel ? `adapter of ${adapter.baseModel}` : "adapter",
    ready: adapter.pods?.length,
  }));
  return [...models, ...adapters];
}

function rowsOf({ overview, traffic, served }) {
  const rows = declared(overview);
  const keys = new Set(rows.map((row) => row.key));
  for (const key of new Set([...traffic.volume.keys(), ...served])) {
    if (!keys.has(key)) rows.push({ key });
  }
  const samples = traffic.since(WINDOW_MS);
  for (const row of rows) {
    row.volume = traffic.volume.get(row.key) ?? 0;
    row.tally = traffic.tally(row.key, row.volume ? samples : []);
  }
  return rows;
}

const usualOrder = (a, b) =>
  (b.state === "failing") - (a.state === "failing") || b.volume - a.volume ||
  severity(b) - severity(a) || names.compare(a.key, b.key);

function sparkline(traffic, row, colour) {
  const [width, height] = [72, 16];
  const points = row.volume ? traffic.series(row.key, (tally) => tally.rate) : [];
  const top = Math.max(0, ...knownValues(points)) || 1;
  const x = (time) => (1 - (traffic.latest - time) / traffic.span) * width;
  const y = (value) => 1 + (1 - value / top) * (height - 2);
  return h("svg.spark", { width, height, "aria-hidden": true }, h(`path.line.${colour}`, { d: pathOf(points, x, y) }));
}

function nameCell(row, palette) {
  const [, namespace, name] = /^(?:(.*?)::)?(.*)$/s.exec(format.modelLabel(row.key));
  const toggle = {
    "data-action": "chart", "data-model": row.key,
    "aria-pressed": String(palette.colours.has(row.key)),
    "aria-label": `Chart ${format.modelLabel(row.key)}`,
  };
  return h("th", { scope: "row" },
    h("div.inline",
      h("button.toggle", toggle, h(`i.swatch.${palette.classOf(row.key)}`)),
      named(namespace, name, "::"),
      row.note && h("bdi.note", row.note)));
}

function modelRow(row, { traffic, palette, percentile, overview }) {
  const { tally } = row;
  const detail = [row.waiting && `${row.waiting} waiting`, TROUBLED.has(row.state) && row.reason].find(Boolean);
  const key = `${row.key} ${row.name}`;
  const figures = h("tr", { "data-key": key },
    nameCell(row, palette),
    overview && h("td", h("div.inline", row.state ? state(row.state) : "–", detail && h("bdi.note", detail))),
    overview && h("td", row.state ? `${row.ready ?? 0}/${row.wanted ?? 0}` : "–"),
    h("td", h("div.trend", sparkline(traffic, row, palette.classOf(row.key)), h("span", format.rate(tally.rate)))),
    h("td", format.seconds(tally.firstToken(percentile))),
    h("td", format.percent(tally.cacheHits)),
    h(tally.failed ? "td.bad" : "td", tally.requests ? format.count(tally.failed) : "–"));
  return [figures, TROUBLED.has(row.state) && messageRow(key, row.message, figures.cells.length)];
}

function nothingToShow(view) {
  if (view.filter) return empty("No model matches the filter.");
  if (!view.about?.cluster) return empty("No endpoint has listed a model yet.");
  if (!view.overview) return empty("The cluster has not been read yet.");
  return empty("No models yet. Start one with ", h("code", "drover serve MODEL"), ", or apply a Playground.");
}

export function modelsSection(view) {
  const all = rowsOf(view).sort(usualOrder);
  const columns = columnsFor(view);
  const sorted = columns.find((column) => column.id === view.sort);
  const rows = all.filter((row) => matches(view.filter, row.key, row.name, row.state, row.note));
  if (sorted) rows.sort(sorted.compare);
  const { shown, pager } = paged(view, "models", rows, PAGE);
  const header = ({ id, title }) =>
    h(`th.${id}-column`,
      { scope: "col", "aria-sort": id === view.sort && (id === "name" ? "ascending" : "descending") },
      h("button", { "data-action": "sort", "data-column": id }, title));
  const stated = all.filter((row) => row.state).sort(largestFirst(severity));
  return [
    heading("Models", [census(stated), all.length && "figures of the last minute"].filter(Boolean).join(" · "), pager),
    rows.length ? table("models", columns.map(header), shown.map((row) => modelRow(row, view))) : nothingToShow(view),
  ];
}
