// The language of the page, and its forms of numbers and times. English text is its own key in zh.js.

import zh from "./zh.js";

const STORED = "mnemolog-language";

export const language = localStorage.getItem(STORED) ?? (navigator.language.startsWith("zh") ? "zh" : "en");
export const languageTag = language === "zh" ? "zh-Hans" : "en";
const locale = navigator.language.startsWith(language) ? navigator.language : languageTag;

// Texts are looked up as modules load, so the page starts again. It keeps its place.
export function setLanguage(chosen) {
  localStorage.setItem(STORED, chosen);
  location.reload();
}

export function t(text, values = {}) {
  const said = language === "zh" ? (zh[text] ?? text) : text;
  return said.replace(/\{(\w+)\}/g, (_, name) => values[name]);
}

export const number = (value, digits = 0) => value.toLocaleString(locale, { maximumFractionDigits: digits });
export const plural = (n, one, many) => t(n === 1 && language === "en" ? one : many, { n: number(n) });

const format = (options) => {
  const formatter = new Intl.DateTimeFormat(locale, options);
  return (time) => formatter.format(new Date(time));
};
export const when = format({ dateStyle: "medium", timeStyle: "short" });
export const exactly = format({ dateStyle: "medium", timeStyle: "medium" });
export const withZone = format({ dateStyle: "medium", timeStyle: "long" });
export const day = format({ dateStyle: "medium" });
export const clock = format({ timeStyle: "medium" });
export const minute = format({ timeStyle: "short" });
export const listOf = (words) => new Intl.ListFormat(locale).format(words);

// Han characters take their Chinese forms only under a Chinese `lang`.
export const languageOf = (text) => (/\p{Script=Han}/u.test(text) ? "zh-Hans" : undefined);

// Between an <input type="datetime-local"> and the API.
export const fromLocal = (local) => (local ? new Date(local).toISOString() : undefined);
export function toLocal(time) {
  const date = new Date(time);
  return new Date(date - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}
