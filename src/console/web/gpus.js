// The map: a card for each node, and in it a cell for each GPU.
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { empty, heading, matches, paged, state } from "./widgets.js";

const PAGE = 12;
const MOST_OCCUPANTS = 6; // In a cell.
const MOST_ADAPTERS = 4;

const isAsleep = (occupant) => occupant.state === "asleep";
const more = (list, most) => list.length > most && h("li.more", `and ${count(list.length - most)} more`);

function occupantItem(occupant) {
  const { namespace, name, model, adapters = [] } = occupant;
  const label = { serving: model ? "awake" : "other pod" }[occupant.state] ?? occupant.state;
  return h("li.occupant", { "data-state": model ? occupant.state : "other", title: `${namespace}/${name}` },
    h("div.inline", h("bdi.name", model || name), h("span.label", label)),
    adapters.length > 0 &&
      h("ul.adapters", { "aria-label": "Adapters that are loaded" },
        adapters.slice(0, MOST_ADAPTERS).map((adapter) => h("li", { title: adapter }, h("bdi", adapter))),
        more(adapters, MOST_ADAPTERS)));
}

function cell(title, occupants, { id, free }, filter) {
  const wanted = (one) => matches(filter, one.model, one.name, one.adapters);
  const ordered = occupants.toSorted((a, b) => wanted(b) - wanted(a) || isAsleep(a) - isAsleep(b));
  return h("li.gpu",
    h("p", { title: id }, h("span", title), free && h("span", "free")),
    h("ul", ordered.slice(0, MOST_OCCUPANTS).map(occupantItem), more(ordered, MOST_OCCUPANTS)));
}

/** `size` is how many cells wide it would like to be. */
function card(entry, size, facts, ...body) {
  return h("li.node.panel", { "data-key": entry.name, "data-size": Math.min(size, 5) },
    h("div.title",
      h("h3", h("bdi.name", { title: entry.name }, entry.name)),
      h("bdi.note", facts.filter(Boolean).join(" · ")),
      entry.simulated && h("span.tag", "simulated"),
      entry.state !== "serving" && state(entry.state, entry.reason || entry.state)),
    entry.state !== "serving" && entry.message && h("p.message", entry.message),
    body);
}

function nodeCard(node, filter) {
  const { gpus = [], occupants = [] } = node;
  const on = (slot) => occupants.filter((occupant) => occupant.slots?.includes(slot));
  const unplaced = occupants.filter((occupant) => !occupant.slots?.length);
  const elsewhere = unplaced.some((occupant) => occupant.gpus) ? "GPU not known" : "CPU";
  const facts = [gpus.length ? `${gpus.length} × ${node.gpuType || "GPU"}` : "no GPU", node.instanceType];
  return card(node, gpus.length + Math.sign(unplaced.length), facts,
    h("ul.cells",
      gpus.map((gpu, slot) => cell(`GPU ${slot}`, on(slot), { id: gpu.id, free: !gpu.taken }, filter)),
      unplaced.length > 0 && cell(elsewhere, unplaced, {}, filter)));
}

const claimCard = (claim) =>
  card(claim, 2, [], h("p.message", ["A machine that is being bought", claim.instanceType, claim.zone].filter(Boolean).join(" · ")));

function summary(nodes) {
  const gpus = nodes.flatMap((node) => node.gpus ?? []);
  if (!gpus.length) return nodes.length ? "none; engines run on CPUs" : "";
  const simulated = nodes.flatMap((node) => (node.simulated && node.gpus) || []).length;
  const sleepers = nodes.flatMap((node) => node.occupants ?? []).filter(isAsleep).length;
  return [
    `${count(gpus.filter((gpu) => gpu.taken).length)} of ${count(gpus.length)} in use`,
    sleepers && `${plural(sleepers, "engine")} asleep`,
    simulated && `${simulated === gpus.length ? "all" : count(simulated)} simulated`,
  ].filter(Boolean).join(" · ");
}

export function gpusSection(view) {
  const { claims } = view.overview;
  const nodes = view.overview.nodes.filter((node) => node.gpus?.length || node.occupants?.length);
  const words = (entry) => [
    entry.name, entry.state, entry.gpuType, entry.instanceType,
    (entry.occupants ?? []).map((one) => [`${one.namespace}::${one.model}`, one.name, one.state, one.adapters]),
  ];
  const wanted = (entry) => matches(view.filter, words(entry));
  const cards = [
    ...claims.filter((claim) => !claim.node && wanted(claim)).map((claim) => () => claimCard(claim)),
    ...nodes.filter(wanted).map((node) => () => nodeCard(node, view.filter)),
  ];
  const { shown, pager } = paged(view, "nodes", cards, PAGE);
  return [
    heading("GPUs", summary(nodes), pager),
    cards.length
      ? h("ul.nodes", shown.map((build) => build()))
      : empty(view.filter ? "No node matches the filter." : "No node has a GPU or runs an engine."),
  ];
}
