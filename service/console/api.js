// Calls to the service. The key stays in this tab's session storage, and is sent only to the service.

export const session = {
  get key() { return sessionStorage.getItem("mnemolog-key"); },
  set key(value) { value ? sessionStorage.setItem("mnemolog-key", value) : sessionStorage.removeItem("mnemolog-key"); },
  me: null,
  user: "", // follows from page to page, and stays out of the address and so out of the browser's history
};

export async function request(method, path, { query = {}, body } = {}) {
  const url = new URL(`../v1/${path}`, location.href);
  for (const [name, value] of Object.entries(query)) if (value) url.searchParams.set(name, value);
  const headers = { authorization: `Bearer ${session.key}`, "content-type": "application/json" };
  let answer;
  try {
    answer = await fetch(url, { method, headers, body: body && JSON.stringify(body), cache: "no-store" });
  } catch {
    throw new Error("The service does not answer.");
  }
  if (answer.ok) return answer.json();
  const detail = (await answer.json().catch(() => ({}))).detail ?? `The service answered ${answer.status}.`;
  if (answer.status === 401 && session.me) dispatchEvent(new CustomEvent("signed-out", { detail }));
  throw new Error(detail);
}

export const get = (path, query) => request("GET", path, { query });
export const post = (path, body) => request("POST", path, { body });
