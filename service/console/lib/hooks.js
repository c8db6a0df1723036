// Loading, paging, acting and typing. None of them ever gives what was loaded for another question.

import { Failure } from "./api.js";
import { useLayoutEffect, useRef, useState } from "./html.js";
import { t } from "./language.js";

// A refresh that takes longer than this marks what is shown as stale.
const PATIENCE = 6_000;

// State that goes back to `initial` whenever `key` changes.
export function useKeyed(key, initial) {
  const [state, setState] = useState({ key, value: initial });
  if (state.key !== key) Object.assign(state, { key, value: initial });
  const set = (next) => setState((now) => (now.key === key ? { key, value: typeof next === "function" ? next(now.value) : next } : now));
  return [state.value, set];
}

// Calls `load(signal, dataSoFar)` for each `question`. `every(data)` gives the seconds until the next refresh,
// if any. A new `turn` or a `reload()` also refreshes. Data beside an error is stale, and dates from `time`.
export function useLoad(load, question, { every, turn } = {}) {
  const key = JSON.stringify(question);
  const [state, setState] = useKeyed(key, { busy: true });
  const [reloads, setReloads] = useState(0);
  useLayoutEffect(() => {
    const leaving = new AbortController();
    const update = (fields) => leaving.signal.aborted || setState((now) => ({ ...now, ...fields }));
    let data = state.data;
    let timer;
    async function run() {
      const late = () => update({ error: new Failure(t("The service is slow to answer.")) });
      timer = every && data !== undefined && setTimeout(late, PATIENCE);
      try {
        data = await load(leaving.signal, data);
        update({ data, error: null, busy: false, time: Date.now() });
      } catch (error) {
        update({ error, busy: false });
      }
      clearTimeout(timer);
      const seconds = !leaving.signal.aborted && every?.(data);
      if (seconds) timer = setTimeout(whenInView, 1000 * seconds);
    }
    function whenInView() {
      if (document.hidden) document.addEventListener("visibilitychange", run, { once: true, signal: leaving.signal });
      else run();
    }
    update({ busy: true });
    run();
    return () => {
      leaving.abort();
      clearTimeout(timer);
    };
  }, [key, turn, reloads]);
  return { ...state, reload: () => setReloads((count) => count + 1) };
}

// `fetchPage(cursor, signal)` gives `{ items, next_cursor, ... }`. The data is the first page's, with all items.
export function usePaged(fetchPage, question, { every, turn } = {}) {
  const [wanted, setWanted] = useKeyed(JSON.stringify(question), 1);
  const loaded = useLoad(async (signal, before) => {
    const pages = before?.more && before.pages.length < wanted && before.turn === turn ? [...before.pages] : [];
    while (pages.length < wanted && (!pages.length || pages.at(-1).next_cursor)) {
      let page = pages.at(-1);
      do page = await fetchPage(page?.next_cursor, signal);
      while (page.next_cursor && !page.items.length);
      pages.push(page);
    }
    return { ...pages[0], pages, turn, items: pages.flatMap((page) => page.items), more: Boolean(pages.at(-1).next_cursor) };
  }, question, { every, turn: `${turn} ${wanted}` });
  return { ...loaded, showMore: () => setWanted(loaded.data.pages.length + 1) };
}

// `run` ignores a second press while the first is at work, and keeps its failure.
export function useAction(action) {
  const [state, setState] = useState({});
  const running = useRef(false);
  async function run(...given) {
    if (running.current) return;
    running.current = true;
    setState({ busy: true });
    try {
      setState({ result: await action(...given) });
    } catch (error) {
      setState({ error });
    }
    running.current = false;
  }
  return { ...state, run };
}

// A form's fields, which follow `given` when that changes. `bind(name)` gives an input's properties.
export function useFields(given) {
  const [values, setValues] = useKeyed(JSON.stringify(given), given);
  const set = (fields) => setValues((now) => ({ ...now, ...fields }));
  return [values, (name) => ({ value: values[name] ?? "", onInput: ({ target }) => set({ [name]: target.value }) }), set];
}

export const pick = (place, ...names) => Object.fromEntries(names.map((name) => [name, place[name] ?? ""]));
