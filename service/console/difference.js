// The words that differ between two texts, by their longest common subsequence.

import { h, said } from "./elements.js";

const MOST_CELLS = 1_000_000;
const segmenter = new Intl.Segmenter("zh", { granularity: "word" });

// A space goes with the word after it, or spaces alone would count as what two texts have in common.
function words(text) {
  const found = [];
  for (const { segment } of segmenter.segment(text)) found.push(found.at(-1)?.trim() === "" ? found.pop() + segment : segment);
  return found;
}

export function difference(before, after) {
  const [old, now] = [words(before), words(after)];
  if (old.length * now.length > MOST_CELLS) return said(after, [h("del", {}, before), " ", h("ins", {}, after)]);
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
  return said(before + after, runs.map(([tag, text]) => h(tag, {}, text)));
}
