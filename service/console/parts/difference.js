// Two texts, one above the other, with the words that differ marked.

import { html, useMemo } from "../lib/html.js";
import { languageOf, t } from "../lib/language.js";

const MOST_CELLS = 1_000_000;
const segmenter = new Intl.Segmenter("zh", { granularity: "word" });

// A space goes with the word after it, or spaces alone would count as what two texts have in common.
function words(text) {
  const found = [];
  for (const { segment } of segmenter.segment(text)) found.push(found.at(-1)?.trim() === "" ? found.pop() + segment : segment);
  return found;
}

// Runs of [tag, text], by the longest common subsequence.
function compare(before, after) {
  const [old, now] = [words(before), words(after)];
  if (old.length * now.length > MOST_CELLS) return [["del", before], ["ins", after]];
  const common = Array.from({ length: old.length + 1 }, () => new Uint16Array(now.length + 1));
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = now.length - 1; j >= 0; j--) {
      common[i][j] = old[i] === now[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const runs = [];
  const add = (tag, word) => (runs.at(-1)?.[0] === tag ? (runs.at(-1)[1] += word) : runs.push([tag, word]));
  for (let i = 0, j = 0; i < old.length || j < now.length; ) {
    if (old[i] === now[j]) {
      add("span", old[i++]);
      j++;
    } else if (j === now.length || (i < old.length && common[i + 1][j] >= common[i][j + 1])) add("del", old[i++]);
    else add("ins", now[j++]);
  }
  return runs;
}

// Characters that show as nothing, or that reorder others, could hide a change. They are spelled out.
export function visibly(text) {
  const code = (character) => `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, "0")}`;
  return text.split(/(\p{Cf})/u).map((part, at) => (at % 2 ? html`<span class="unseen">${code(part)}</span>` : part));
}

// Either side may be undefined, for a field that comes or goes.
export function Difference({ before, after }) {
  const runs = useMemo(() => compare(before ?? "", after ?? ""), [before, after]);
  const side = (name, label, text, without) => html`
    <div class=${name}>
      <span class="side">${label}</span>
      <bdi class="said" lang=${languageOf(text)}>
        ${text === undefined ? t("(none)") : runs.filter(([tag]) => tag !== without).map(([tag, part]) => html`<${tag}>${visibly(part)}<//>`)}
      </bdi>
    </div>`;
  return html`<div class="difference">${side("before", t("Before"), before, "ins")}${side("after", t("After"), after, "del")}</div>`;
}
