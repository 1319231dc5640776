// Polls Drover, keeps what the user has chosen, and draws each section from both.
import { get, sleep } from "./api.js";
import { showCharts } from "./charts.js";
import { disableChat, listModels } from "./chat.js";
import { byId, h, patch } from "./dom.js";
import { evaluationsSection, gatesSection } from "./evaluations.js";
import { clock, plural } from "./format.js";
import { gpusSection } from "./gpus.js";
import { modelsSection } from "./models.js";
import { Palette } from "./palette.js";
import { Traffic } from "./traffic.js";
import { state } from "./widgets.js";

const MOST_ROUTER_NOTICES = 3;

const view = {
  about: null,
  traffic: new Traffic(),
  overview: null,
  served: [], // Full names, as the gateway lists them.
  trafficError: null,
  overviewError: null,
  palette: new Palette(),
  percentile: Number(byId("percentile").value),
  filter: "",
  sort: null,
  pages: {},
  unfolded: new Set(),
};

const actions = {
  chart: ({ model }) => view.palette.toggle(model),
  busiest: () => {
    view.palette.chosen = false;
    byId("percentile").focus(); // The button is about to go.
  },
  sort: ({ column }) => (view.sort = view.sort === column ? null : column),
  turn: ({ section, by }) => (view.pages[section] += Number(by)),
  unfold: ({ entry }) => view.unfolded.delete(entry) || view.unfolded.add(entry),
};

function notices({ traffic, overview, trafficError, overviewError }) {
  const notice = (level, text) => h("p.notice", { "data-state": level }, text);
  if (trafficError) {
    const age = traffic.latest ? ` What you see is from ${clock(traffic.latest)}.` : "";
    const advice = trafficError.status ? "" : " If you came through kubectl port-forward, start it again.";
    return notice("failing", `Cannot read the traffic: ${trafficError.message}.${age}${advice}`);
  }
  const unread = traffic.routers.filter((router) => router.error);
  const gaps = (overview?.gaps ?? []).filter((gap) => gap.reason !== "NotInstalled");
  const stale = overview ? ` States and GPUs are from ${clock(overview.time)}.` : "";
  return [
    overviewError && notice("failing", `Cannot read the cluster: ${overviewError.message}.${stale}`),
    unread.slice(0, MOST_ROUTER_NOTICES).map(({ name, error }) => notice("degraded", `The charts leave out ${name}: ${error}.`)),
    unread.length > MOST_ROUTER_NOTICES && notice("degraded", `They leave out ${unread.length} routers in all.`),
    gaps.length > 0 && notice("degraded", `Not shown: ${gaps.map((gap) => `${gap.resource} (${gap.reason})`).join(", ")}.`),
  ];
}

function connection({ traffic, trafficError }) {
  if (trafficError) return state("failing", "Not connected");
  if (!traffic.bounds.length) return state("starting", "Connecting");
  const { length } = traffic.routers;
  const read = traffic.routers.filter((router) => !router.error).length;
  if (!length) return state("degraded", "No router is running");
  if (read < length) return state("degraded", `Live from ${read} of ${plural(length, "router")}`);
  return state("serving", `Live from ${plural(length, "router")}`);
}

function show(id, content) {
  byId(id).hidden = !content;
  patch(byId(id), content);
}

function render() {
  if (document.hidden) return;
  view.palette.follow(view.traffic.volume);
  patch(byId("connection"), connection(view));
  patch(byId("notices"), notices(view));
  showCharts(view);
  show("models", modelsSection(view));
  show("gpus", view.overview && gpusSection(view));
  show("evaluations", view.overview && evaluationsSection(view));
  show("gates", view.overview && gatesSection(view));
}

/** Calls `read` for ever, and keeps its last error in `view[errorField]`. */
async function poll(ms, errorField, read) {
  for (; ; await sleep(ms)) {
    const error = await read().then(() => null, (failure) => failure);
    if (errorField) view[errorField] = error;
    render();
  }
}

async function readOverview() {
  const overview = await get("api/overview");
  const entries = Object.values(overview).filter(Array.isArray).flat();
  for (const entry of [...entries, ...overview.nodes.flatMap((node) => node.occupants ?? [])]) {
    entry.state &&= entry.state.toLowerCase();
  }
  view.overview = overview;
}

async function begin() {
  view.about = await get("api/about");
  byId("version").textContent = view.about.version;
  // A hidden tab keeps its charts whole, but spares the API server.
  const whileShown = (read) => async () => document.hidden || read();
  if (view.about.cluster) poll(2000, "overviewError", whileShown(readOverview));
  if (view.about.gateway) poll(5000, null, whileShown(async () => (view.served = await listModels())));
  else disableChat();
}

byId("filter").addEventListener("input", ({ target }) => {
  Object.assign(view, { filter: target.value.trim().toLowerCase(), pages: {} });
  render();
});
byId("percentile").addEventListener("change", ({ target }) => {
  view.percentile = Number(target.value);
  render();
});
document.addEventListener("click", ({ target }) => {
  const asked = target.closest("[data-action]")?.dataset;
  if (!asked) return;
  actions[asked.action](asked);
  render();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, textarea, select")) return;
  event.preventDefault();
  byId("filter").focus();
});
document.addEventListener("visibilitychange", render);

render();
poll(1000, "trafficError", async () => {
  if (!view.about) await begin();
  view.traffic.absorb(await get(`api/traffic?after=${view.traffic.latest}`));
});
