// Goes back through a person's memories. It stops at every change, and its last stop is the present.

import { get } from "../lib/api.js";
import { useKeyed, useLoad } from "../lib/hooks.js";
import { html, useLayoutEffect, useRef } from "../lib/html.js";
import { exactly, fromLocal, number, t, toLocal } from "../lib/language.js";
import { move } from "../lib/place.js";
import { Button, Field } from "../parts/controls.js";
import { Icon } from "../parts/icon.js";
import { Problem } from "../parts/loading.js";

const CLOCKS = [["known_at", t("What was known")], ["as_of", t("What was true")]];
const MOST_STOPS = 100_000;
const PAUSE = 150;

// Moments go back to the service as they came, since a Date would drop their microseconds.
function stopOf(moments, at) {
  if (!at) return moments.length;
  const [exact, time] = [moments.indexOf(at), Date.parse(at)];
  return exact >= 0 ? exact : Math.max(0, moments.findLastIndex((moment) => Date.parse(moment) <= time));
}

export function TimeSlider({ user, clock, at, turn }) {
  const { data, error, reload } = useLoad((signal) => get("moments", { user_id: user, clock, limit: MOST_STOPS }, signal), [user, clock], { turn });
  const moments = data?.moments ?? [];
  const [dragged, drag] = useKeyed(`${clock} ${at}`, undefined);
  const timer = useRef();
  useLayoutEffect(() => () => clearTimeout(timer.current), []);
  const stop = dragged ?? stopOf(moments, at);
  const shown = dragged === undefined ? at : moments[dragged];
  // One entry in the history for going into the past, and none for each step there.
  const travel = (time) => move({ at: time }, { replace: Boolean(at) });
  function slide(to) {
    drag(to);
    clearTimeout(timer.current);
    timer.current = setTimeout(() => travel(moments[to]), PAUSE);
  }
  const position = shown ? t("Change {n} of {total}", { n: number(stop + 1), total: number(moments.length) }) : t("Now");
  return html`
    <div class=${at ? "toolbar time past" : "toolbar time"}>
      <div class="whole">
        <span class="name" aria-hidden="true"><${Icon} name="recalls" />${t("Go back in time")}</span>
        <strong>${shown && !data ? "…" : position}</strong>
      </div>
      <div class="whole">
        <${Button} icon="back" label=${t("One change earlier")} off=${stop === 0} onClick=${() => slide(stop - 1)} />
        <input type="range" min="0" max=${moments.length} value=${stop} disabled=${!moments.length} onInput=${({ target }) => slide(Number(target.value))}
          aria-label=${t("Go back in time")} aria-valuetext=${shown ? `${exactly(shown)}, ${position}` : position} />
        <${Button} icon="next" label=${t("One change later")} off=${stop === moments.length} onClick=${() => slide(stop + 1)} />
      </div>
      ${at && html`
        <${Field} label=${t("Show")} options=${CLOCKS} value=${clock} onChange=${({ target }) => move({ clock: target.value })} />
        <${Field} wide label=${t("At")} type="datetime-local" step="1" value=${shown ? toLocal(shown) : ""} onChange=${({ target }) => target.value && travel(fromLocal(target.value))} />
        <${Button} onClick=${() => move({ at: undefined })}>${t("Back to now")}<//>`}
      <${Problem} error=${error} focus=${false}><${Button} onClick=${reload}>${t("Try again")}<//><//>
    </div>`;
}
