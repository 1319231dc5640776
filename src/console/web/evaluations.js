import { h } from "./dom.js";
import { count, score } from "./format.js";
import { bar, census, columns, empty, heading, matches, messageRow, named, paged, state, table } from "./widgets.js";

const PAGE = 8;
const MOST_SCORES = 4; // The rest are unfolded on demand.

function scoreItem({ task, metric, value = 0, standardError, baseline }) {
  return h("li",
    h("bdi.name", { title: `${task} ${metric}` }, task, " ", h("span.muted", metric)),
    baseline != null && h("span.muted", `${score(baseline)} →`),
    h("b", score(value)),
    standardError != null && h("span.muted", `± ${score(standardError)}`));
}

function scoresCell({ scores = [] }, key, view, otherwise) {
  const open = view.unfolded.has(key);
  const fold = { "data-action": "unfold", "data-entry": key, "aria-expanded": String(open) };
  return h("td",
    scores.length
      ? h("ul.scores", scores.slice(0, open ? Infinity : MOST_SCORES).map(scoreItem))
      : h("bdi.name.muted", otherwise),
    scores.length > MOST_SCORES && h("button.link", fold, open ? "Fewer" : `All ${scores.length} scores`));
}

const rows = (entry, key, ...cells) => [
  h("tr", { "data-key": key }, h("th", { scope: "row" }, named(entry.namespace, entry.name)), cells),
  entry.state !== "done" && !(entry.state === "running" && entry.total) && messageRow(key, entry.message, 4),
];

function progress({ state: phase, reason, done = 0, total, remaining }) {
  if (phase !== "running" || !total) return [state(phase), phase !== "done" && reason && h("bdi.note", reason)];
  return [bar(done / total), h("span", `${count(done)}/${count(total)}`), remaining && h("bdi.note", `${remaining} left`)];
}

function evaluationRow(job, view) {
  const key = `job ${job.namespace}/${job.name}`;
  return rows(job, key,
    h("td", h("div.inline", named("", job.model ?? ""))),
    h("td", { title: job.step }, h("div.inline", progress(job))),
    scoresCell(job, key, view, job.tasks?.join(", ") ?? "–"));
}

function gateRow(gate, view) {
  const key = `gate ${gate.namespace}/${gate.name}`;
  const weight = gate.weight ?? 0;
  return rows(gate, key,
    h("td", h("div.inline", named("", gate.model ?? ""), h("span.muted", "→"), named("", gate.candidate ?? ""))),
    h("td", h("div.inline", bar(weight / 100), h("span", `${weight}%`), state(gate.state, gate.reason || gate.state))),
    scoresCell(gate, key, view, "–"));
}

export function evaluationsSection(view) {
  const all = view.overview.evaluations;
  const jobs = all.filter((job) => matches(view.filter, job.namespace, job.name, job.model, job.state, job.tasks));
  const { shown, pager } = paged(view, "evaluations", jobs, PAGE);
  const none = all.length
    ? "No evaluation matches the filter."
    : ["No evaluations yet. Start one with ", h("code", "drover eval"), ", or apply an LMEvalJob."];
  return [
    heading("Evaluations", census(all), pager),
    jobs.length
      ? table("results", columns("Job", "Model", "Progress", "Scores"), shown.map((job) => evaluationRow(job, view)))
      : empty(none),
  ];
}

/** Null if there is none, since most clusters have none. */
export function gatesSection(view) {
  const all = view.overview.gates;
  if (!all.length) return null;
  const gates = all.filter((gate) =>
    matches(view.filter, gate.namespace, gate.name, gate.model, gate.candidate, gate.state, gate.reason));
  const { shown, pager } = paged(view, "gates", gates, PAGE);
  const titles = columns("Gate", "Model → candidate", "Candidate's traffic", "Baseline → candidate");
  return [
    heading("Quality gates", census(all), pager),
    gates.length ? table("results", titles, shown.map((gate) => gateRow(gate, view))) : empty("No gate matches the filter."),
  ];
}
