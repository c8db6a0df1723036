// Details and questions open above the page, so they are in view and have the focus wherever their row was.

import { html, useEffect, useId, useLayoutEffect, useRef, useState } from "../lib/html.js";
import { t } from "../lib/language.js";
import { Button, Form } from "./controls.js";
import { Icon } from "./icon.js";
import { Problem } from "./loading.js";

const TOAST_SECONDS = 10;

export function Dialog({ title, drawer, onClose, children }) {
  const [dialog, id] = [useRef(), useId()];
  useLayoutEffect(() => {
    const node = dialog.current;
    node.showModal();
    node.querySelector("h2").focus();
    return () => node.close(); // which gives the focus back
  }, []);
  function cancel(event) {
    event.preventDefault();
    onClose();
  }
  return html`
    <dialog ref=${dialog} class=${drawer ? "drawer" : "question"} aria-labelledby=${id} onCancel=${cancel}>
      <header><h2 id=${id} tabindex="-1">${title}</h2><${Button} tone="plain" icon="close" label=${t("Close")} onClick=${onClose} /></header>
      <div class="body">${children}</div>
    </dialog>`;
}

// Shows what an act will do before it is done. `action` is from `useAction`, and its failure stays in here.
export function Confirm({ title, verb, tone = "danger", action, off, onClose, children }) {
  return html`
    <${Dialog} title=${title} onClose=${onClose}>
      <${Form} class="stack" onSubmit=${() => off || action.run()}>
        ${children}
        <${Problem} error=${action.error} />
        <div class="actions end">
          <${Button} onClick=${onClose}>${t("Cancel")}<//>
          <${Button} submit tone=${tone} busy=${action.busy} off=${off}>${verb}<//>
        </div>
      <//>
    <//>`;
}

// Says that something was done, once its dialog has closed.
export const toast = (message) => dispatchEvent(new CustomEvent("toast", { detail: { message } }));

export function Toasts() {
  const [shown, show] = useState();
  useLayoutEffect(() => {
    const listener = (event) => show(event.detail);
    addEventListener("toast", listener);
    return () => removeEventListener("toast", listener);
  }, []);
  useEffect(() => {
    const timer = setTimeout(show, 1000 * TOAST_SECONDS);
    return () => clearTimeout(timer);
  }, [shown]);
  return html`<div class="toasts" role="status">${shown && html`<p><${Icon} name="good" />${shown.message}</p>`}</div>`;
}
