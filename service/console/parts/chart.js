// Bars from zero, one for each step. A step with no reading is shaded, so that it cannot pass for a zero.

import { html, useState } from "../lib/html.js";
import { clock, minute, number, t } from "../lib/language.js";

const HEIGHT = 100;

// The next of 1, 2 and 5 times a power of ten.
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return [1, 2, 5, 10].map((factor) => factor * power).find((top) => top >= value);
}

// `points` are [time, value or null].
export function Bars({ points, label, onPoint }) {
  const peak = Math.max(0, ...points.map(([, value]) => value ?? 0));
  const top = ceiling(Math.max(peak, 1));
  const bars = points.map(([, value], at) => {
    if (value === null) return html`<rect class="gap" x=${at} width="1" y="0" height=${HEIGHT} />`;
    const height = Math.max(3, (HEIGHT * value) / top);
    return value > 0 && html`<rect x=${at + 0.1} width="0.8" y=${HEIGHT - height} height=${height} />`;
  });
  function point({ clientX, currentTarget }) {
    const box = currentTarget.getBoundingClientRect();
    onPoint?.(Math.floor((points.length * (clientX - box.left)) / box.width));
  }
  return html`
    <div class="bars">
      <span class="scale" aria-hidden="true"><span>${number(top)}</span><span>0</span></span>
      <svg viewBox="0 0 ${points.length} ${HEIGHT}" preserveAspectRatio="none" role="img" onPointerMove=${point} onPointerLeave=${() => onPoint?.()}
        aria-label=${t("{label}: at most {peak} in the last 15 minutes", { label, peak: number(peak, 1) })}>${bars}</svg>
    </div>`;
}

// The figure is that of the step under the pointer, or else the latest. The last step's sample may be on its way.
export function Chart({ title, unit, points, note }) {
  const [pointed, setPointed] = useState();
  const [time, value] = points[pointed] ?? points.slice(-2).findLast(([, each]) => each !== null) ?? points.at(-1);
  return html`
    <section class="card chart" aria-label=${title}>
      <h3>${title}</h3>
      <p><span class="figure">${value === null ? t("No reading") : number(value, 1)}</span> <span class="quiet">${value !== null && unit} · ${clock(time)}</span></p>
      <${Bars} points=${points} label=${title} onPoint=${setPointed} />
      <p class="axis" aria-hidden="true"><span>${minute(points[0][0])}</span><span>${minute(points.at(-1)[0])}</span></p>
      <p class="hint">${note}</p>
    </section>`;
}
