// Where the user is. The address names only the page. The rest, such as a user id or a query, is kept in
// session storage under a number that the history entry carries, so that signing out can remove it.

import { randomId } from "./api.js";
import { useLayoutEffect, useState } from "./html.js";

const STORED = "mnemolog-places";
const MOST_KEPT = 200;

const stored = () => JSON.parse(sessionStorage.getItem(STORED) ?? "[]");
const store = (places) => sessionStorage.setItem(STORED, JSON.stringify(places.slice(-MOST_KEPT)));

function here() {
  return { ...stored().find(([entry]) => entry === history.state)?.[1], page: location.hash.slice(1) || "people" };
}

export function go(page, fields = {}, { replace = false } = {}) {
  const entry = (replace && history.state) || randomId(8);
  store([...stored().filter(([other]) => other !== entry), [entry, fields]]);
  history[replace ? "replaceState" : "pushState"](entry, "", `#${page}`);
  dispatchEvent(new Event("moved"));
}

// Changes some fields of the present place.
export function move(fields, options) {
  const { page, ...now } = here();
  go(page, { ...now, ...fields }, options);
}

// Back must not bring an erased person's id and names up again.
export const forgetUser = (user) => store(stored().filter(([, fields]) => fields.user !== user && !fields.names && !fields.prefix));
export const forgetPlaces = () => sessionStorage.removeItem(STORED);

export function usePlace() {
  const [, redraw] = useState();
  useLayoutEffect(() => {
    const listening = new AbortController();
    for (const name of ["moved", "popstate"]) addEventListener(name, () => redraw({}), { signal: listening.signal });
    return () => listening.abort();
  }, []);
  return here();
}
