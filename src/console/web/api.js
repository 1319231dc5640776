export class ApiError extends Error {
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

const MOST_ERROR_TEXT = 2000;

/** What an error's JSON says, in the gateway's form or an engine's. */
export function messageIn(body) {
  const message = body?.error?.message ?? body?.message ?? body?.error ?? body?.detail;
  return typeof message === "string" ? message.slice(0, MOST_ERROR_TEXT) : "";
}

export async function errorOf(response) {
  const body = await response.json().catch(() => null);
  return new ApiError(messageIn(body) || `the answer had status ${response.status}`, response.status);
}

export async function call(path, options) {
  try {
    // Without the user and password that the page's own address may have, which fetch refuses.
    return await fetch(new URL(path, location.origin + location.pathname), options);
  } catch (error) {
    throw error.name === "AbortError" ? error : new ApiError("Drover does not answer");
  }
}

export async function get(path, headers = {}) {
  const response = await call(path, { headers, signal: AbortSignal.timeout(70_000) });
  if (!response.ok) throw await errorOf(response);
  return response.json();
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** The data of each server-sent event. */
export async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (rest + read.value).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      if (line.startsWith("data:")) yield line.slice(5).trim();
    }
  }
}
