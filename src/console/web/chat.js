import { ApiError, call, errorOf, events, get, messageIn } from "./api.js";
import { byId, h, patch } from "./dom.js";
import { seconds } from "./format.js";
import { explanationIn, whyCard } from "./why.js";

const LONGEST_ANSWER = 1_000_000; // Characters.
const MOST_TURNS_SHOWN = 100;

const [log, form, prompt, choice, keyField, problem, send] =
  ["log", "composer", "prompt", "chat-model", "api-key", "chat-problem", "send"].map(byId);

let messages = [];
let running = null; // The AbortController of the answer that is under way.
let refusedKey = null; // Not tried again, which would fill the gateway's log.
let served = [];

const hint = h("p.hint",
  "Ask a model something, through the gateway. Each answer shows which endpoint it came from, and why.");

function keyHeader() {
  const key = keyField.value.trim();
  if (/[^ -~]/.test(key)) throw new ApiError("an API key has only ASCII characters");
  return key ? { "X-Api-Key": key } : {};
}

function complain(text) {
  if (problem.textContent !== text) problem.textContent = text;
}

/** Refreshes the list of models, and returns their full names. */
export async function listModels() {
  const key = keyField.value;
  if (key === refusedKey) return served;
  try {
    const { data } = await get("api/models", keyHeader());
    served = data.map((model) => model.full_name ?? model.id);
    const chosen = choice.value;
    patch(choice, data.map(({ id }) => h("option", { "data-key": id, value: id }, id)));
    if (data.some(({ id }) => id === chosen)) choice.value = chosen;
    complain(data.length ? "" : "The gateway serves no model yet.");
  } catch (error) {
    if (error.status === 401) refusedKey = key;
    const refused = key ? "The gateway does not know this API key." : "The gateway asks for an API key.";
    complain(error.status === 401 ? refused : `Cannot list the models: ${error.message}.`);
  }
  return served;
}

export function disableChat() {
  complain("This process has no gateway. Start it with --gateway-url to chat here.");
  for (const control of [...form.elements, choice, byId("clear")]) control.disabled = true;
}

/** Changes the log, and stays at its end unless the user has scrolled away. */
function following(change) {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  change();
  if (atEnd) log.scrollTop = log.scrollHeight;
}

/** One answer in the log, as it arrives. */
class Answer {
  #began = performance.now();
  #firstToken = null;
  content = ""; // As it came, which is what the engine has cached.

  constructor(model) {
    this.timing = h("span");
    this.thought = h("p.thought", { dir: "auto" });
    this.text = h("p.text", { dir: "auto" });
    this.element = h("article.answer", { "aria-busy": true },
      h("div.byline", h("bdi.name", model), this.timing), this.thought, this.text);
    this.ticker = setInterval(() => (this.timing.textContent = `waiting ${this.#elapsed.toFixed(1)} s`), 100);
  }

  get #elapsed() {
    return (performance.now() - this.#began) / 1000;
  }

  add(part) {
    if (part) following(() => this.element.append(part));
  }

  write({ content, reasoning, reasoning_content: thought = reasoning }) {
    if (!content && !thought) return;
    if (this.#firstToken === null) {
      clearInterval(this.ticker);
      this.#firstToken = this.#elapsed;
      this.timing.textContent = `first token ${seconds(this.#firstToken)}`;
    }
    this.content += content ?? "";
    following(() => {
      if (thought) this.thought.append(String(thought));
      if (content) this.text.append(this.text.hasChildNodes() ? String(content) : String(content).trimStart());
    });
  }

  end(note) {
    clearInterval(this.ticker);
    const first = this.#firstToken !== null && `first token ${seconds(this.#firstToken)}`;
    this.timing.textContent = [first, `${seconds(this.#elapsed)} in all`, note].filter(Boolean).join(" · ");
    this.element.normalize();
    this.element.ariaBusy = "false";
  }
}

/** Returns why the model stopped. */
async function stream(response, answer) {
  if (!response.headers.get("Content-Type").startsWith("text/event-stream")) {
    const [whole] = (await response.json()).choices;
    answer.write(whole.message);
    return whole.finish_reason;
  }
  let ending = null;
  let received = 0;
  for await (const data of events(response)) {
    if (data === "[DONE]") return ending;
    const event = JSON.parse(data);
    if (event.error) throw new ApiError(messageIn(event) || "the engine reported an error");
    const { delta, finish_reason: finish } = event.choices?.[0] ?? {};
    answer.write(delta ?? {});
    ending = finish ?? ending;
    received += (delta?.content ?? delta?.reasoning ?? delta?.reasoning_content ?? "").length;
    if (received > LONGEST_ANSWER) throw new ApiError("the answer is too long to show");
  }
  if (!ending) throw new ApiError("the answer broke off");
  return ending;
}

async function ask(model, conversation, answer, signal) {
  const response = await call("api/chat", {
    method: "POST",
    headers: { "Content-Type": "application/json", ...keyHeader() },
    body: JSON.stringify({ model, messages: conversation, stream: true, max_tokens: byId("max-tokens").valueAsNumber }),
    signal,
  });
  const why = explanationIn(response);
  if (why) answer.add(whyCard(why));
  if (!response.ok) throw await errorOf(response);
  if (!why) answer.add(h("p.why.muted", "This gateway gave no explanation: its Lease is not among those that the console reads."));
  return stream(response, answer);
}

async function converse(model, content) {
  const history = messages; // Clearing the chat meanwhile replaces it.
  const question = { role: "user", content };
  const answer = new Answer(model);
  hint.remove();
  log.append(h("p.question", { dir: "auto" }, content), answer.element);
  while (log.childElementCount > 2 * MOST_TURNS_SHOWN) log.firstChild.remove();
  log.scrollTop = log.scrollHeight;
  running = new AbortController();
  send.textContent = "Stop";
  try {
    const ending = await ask(model, [...history, question], answer, running.signal);
    answer.end(ending === "length" && "at its limit");
  } catch (error) {
    const stopped = running.signal.aborted;
    const message = error instanceof ApiError ? error.message : "the answer broke off, or could not be read";
    if (!stopped) answer.add(h("p.notice", { "data-state": "failing" }, `Failed: ${message}`));
    if (!stopped && !answer.content) prompt.value ||= content;
    answer.end(stopped && "stopped");
  }
  // Chat templates want turns to alternate, so a question that got no answer is left out.
  if (answer.content) history.push(question, { role: "assistant", content: answer.content });
  running.abort();
  running = null;
  send.textContent = "Send";
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  if (running) return running.abort();
  if (!prompt.value.trim() || !choice.value) return prompt.focus();
  converse(choice.value, prompt.value);
  prompt.value = "";
});
form.addEventListener("keydown", (event) => {
  if (event.key === "Escape") running?.abort();
});
prompt.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  if (!running) form.requestSubmit();
});
keyField.addEventListener("change", () => {
  refusedKey = null;
  listModels();
});
byId("clear").addEventListener("click", () => {
  running?.abort();
  messages = [];
  log.replaceChildren(hint);
});
log.append(hint);
