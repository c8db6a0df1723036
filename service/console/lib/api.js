// Calls to the service. The key stays in this tab's session storage, and is sent only to the service.

import { t } from "./language.js";

const STORED = "mnemolog-key";
const TIMEOUT = 60_000;
const ABILITIES = { reader: [], writer: ["write"], compliance: ["audit"], admin: ["write", "audit", "administer"] };

export const session = {
  get key() {
    return sessionStorage.getItem(STORED);
  },
  set key(value) {
    if (value) sessionStorage.setItem(STORED, value);
    else sessionStorage.removeItem(STORED);
  },
  me: null,
};

export const may = (ability) => !ability || ABILITIES[session.me.role].includes(ability);
export const rolesThatMay = (ability) => Object.keys(ABILITIES).filter((role) => ABILITIES[role].includes(ability));

// `message` is in the page's language. `detail` is the service's own account, in English.
export class Failure extends Error {
  constructor(message, status = 0, detail = "") {
    super(message);
    Object.assign(this, { status, detail });
  }
}

const REFUSALS = {
  401: t("This key is not accepted."),
  403: t("Your key may not do this."),
  404: t("It was not found. It may have been deleted."),
  412: t("It has changed in the meantime."),
  422: t("The service did not accept this."),
  429: t("There are too many requests. Try again in a moment."),
  503: t("A part of the service is unavailable."),
};

// A whole number past 2^53, such as an account's, keeps its digits.
export function parseJson(text) {
  const exact = (_, value, found) => (found && Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(found.source) : value);
  return JSON.parse(text, /\d{16}/.test(text) ? exact : undefined);
}

export async function request(method, path, { query = {}, body, headers, signal, raw } = {}) {
  const url = new URL(`../v1/${path}`, location.href);
  for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value);
  const key = session.key;
  let answer, text;
  try {
    answer = await fetch(url, {
      method,
      headers: { authorization: `Bearer ${key}`, "content-type": "application/json", ...headers },
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.any([signal, !raw && AbortSignal.timeout(TIMEOUT)].filter(Boolean)),
    });
    text = await answer.text();
  } catch {
    throw new Failure(t("The service does not answer."));
  }
  if (answer.ok) return raw ? text : text ? parseJson(text) : null;
  const detail = answer.headers.get("content-type")?.includes("json") ? JSON.parse(text).detail : `HTTP ${answer.status}`;
  const failure = new Failure(REFUSALS[answer.status] ?? t("The service failed."), answer.status, detail);
  if (answer.status === 401 && key === session.key) dispatchEvent(new CustomEvent("key-refused", { detail: failure }));
  throw failure;
}

export const get = (path, query, signal) => request("GET", path, { query, signal });
export const post = (path, body, signal) => request("POST", path, { body, signal });
export const orNull = (call) => call.catch((error) => (error.status === 404 ? null : Promise.reject(error)));

export const randomId = (bytes = 16) => [...crypto.getRandomValues(new Uint8Array(bytes))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

export function download(name, content, type = "application/json") {
  const href = URL.createObjectURL(new Blob([content], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
