// Puts the gateway's explanation of a request into words and a table.
import { h } from "./dom.js";
import { count, percent, plural, seconds } from "./format.js";
import { bar, columns } from "./widgets.js";

const AWAITED = {
  wake: "the model to wake",
  adapter: "the adapter to be loaded",
  endpoint: "a pod to become ready",
  room: "an endpoint with room",
};

/** Null if the response has none. */
export function explanationIn(response) {
  const header = response.headers.get("X-Drover-Explanation");
  if (!header) return null;
  return JSON.parse(new TextDecoder().decode(Uint8Array.from(atob(header), (char) => char.charCodeAt(0))));
}

const nameOf = (endpoint) => endpoint.pod.split("/").at(-1) || endpoint.address;
const loadOf = (endpoint) => endpoint.running + endpoint.waiting;

// It says only what the figures show, since a configured policy may have reasons of its own.
function reason({ endpoints: [chosen, ...others], promptTokens, candidates }) {
  if (candidates === 1) return "the only endpoint on offer";
  const cached = `about ${percent(chosen.cachedTokens / promptTokens)} of the prompt cached`;
  const idlest = others.every((other) => loadOf(other) > loadOf(chosen));
  if (others.every((other) => other.cachedTokens < chosen.cachedTokens)) {
    return `which had ${cached}${idlest ? " and the fewest requests" : ", more than the others"}`;
  }
  if (idlest) return "which had the fewest requests";
  if (others.some((other) => other.score > chosen.score)) return "which the policy drew, though another scored higher";
  const tied = others.some((other) => other.score === chosen.score);
  return tied ? "one of those with the best score" : "which had the best score";
}

function steps(why) {
  const { rewrite, wait, retries, endpoints, prefiller } = why;
  const code = (text) => h("bdi.code", text);
  return [
    rewrite && ["The rule ", code(rewrite.rule), " rewrote ", code(rewrite.from), " to ", code(why.model), "."],
    wait && `Waited ${seconds(wait.ms / 1000)} for ${AWAITED[wait.for] ?? wait.for}.`,
    ...retries.map((retry) => [code(retry.address), ` failed first: ${retry.error}.`]),
    endpoints.length > 0 && ["Sent to ", code(nameOf(endpoints[0])), `, ${reason(why)}.`],
    prefiller && ["Its prefill was given to ", code(prefiller), "."],
  ].filter(Boolean);
}

/** Pods of one model differ only after their last dash. */
function shortNames(endpoints) {
  const names = endpoints.map(nameOf);
  const stem = names[0].slice(0, names[0].lastIndexOf("-") + 1);
  const shared = stem && names.length > 1 && names.every((name) => name.startsWith(stem));
  const short = shared ? names.map((name) => `…-${name.slice(stem.length)}`) : names;
  return new Set(short).size === short.length ? short : endpoints.map((endpoint) => endpoint.address);
}

function standings({ endpoints, promptTokens, candidates }) {
  const names = shortNames(endpoints);
  const row = (endpoint, place) =>
    h(place === 0 ? "tr.chosen" : "tr",
      h("th", { scope: "row", title: `${endpoint.pod} ${endpoint.address}`.trim() },
        h("span.tail", h("bdi", { dir: "ltr" }, names[place])), place === 0 && h("span.unseen", " (chosen)")),
      h("td", h("div.trend", bar(endpoint.cachedTokens / promptTokens, 28), h("span", count(endpoint.cachedTokens)))),
      h("td", { title: `${endpoint.running} running, ${endpoint.waiting} waiting` }, count(loadOf(endpoint))),
      h("td", percent(endpoint.cacheUse)),
      h("td", endpoint.score?.toFixed(2) ?? "–"));
  const unlisted = candidates - endpoints.length;
  return [
    h("table.standings",
      h("thead", h("tr", columns("Endpoint", `Cached of ${count(promptTokens)}`, "Load", "KV", "Score"))),
      h("tbody", endpoints.map(row))),
    unlisted > 0 && h("p.muted", `and ${plural(unlisted, "other")} with no higher score`),
  ];
}

/** Null if the request never got as far as a decision. */
export function whyCard(why) {
  const told = steps(why);
  if (!told.length) return null;
  return h("div.why", { role: "group", "aria-label": "Why this endpoint" },
    told.map((step) => h("p", step)),
    why.endpoints.length > 0 && standings(why));
}
