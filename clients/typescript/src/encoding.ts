/** Values as JSON, paths and queries. What JavaScript would change in silence is refused. */

import { InvalidRequest, ServiceUnavailable } from "./errors.js";

export function toJson(body: unknown): string {
  try {
    return JSON.stringify(body, function (this: Record<string, unknown>, name, value: unknown) {
      const given = this[name];
      const number = given instanceof Date ? given.getTime() : given;
      if (
        (typeof number === "number" && !Number.isFinite(number)) ||
        value instanceof Map ||
        value instanceof Set
      ) {
        throw new TypeError();
      }
      return value;
    });
  } catch {
    throw new InvalidRequest("must be JSON: no NaN, Infinity, BigInt, Map, Set, invalid Date or cycle");
  }
}

export function fromJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    throw new ServiceUnavailable("the answer is not JSON: check that the URL names a mnemolog service");
  }
}

export type Fields = Record<string, string | number | boolean | null | undefined>;

/** The entries that have a value, as text. */
export function given(fields: Fields = {}): [string, string][] {
  return Object.entries(fields).flatMap(([name, value]) => (value == null ? [] : [[name, String(value)]]));
}

/** A path with its `{names}` filled in, and its query. */
export function target(template: string, path: Fields = {}, query?: Fields): string {
  const filled = template.replace(/\{(\w+)\}/g, (_, name: string) => {
    const value = path[name];
    // An empty segment, or one of points, would name another route.
    if (typeof value !== "string" || /^\.*$/.test(value)) {
      throw new InvalidRequest(`${name}: must be the text of an id that the service gave`);
    }
    return escaped(name, value);
  });
  const pairs = given(query).map(([name, value]) => `${name}=${escaped(name, value)}`);
  return pairs.length ? `${filled}?${pairs.join("&")}` : filled;
}

function escaped(name: string, value: string): string {
  if (!value.isWellFormed()) throw new InvalidRequest(`${name}: holds half of a surrogate pair`);
  return encodeURIComponent(value);
}
