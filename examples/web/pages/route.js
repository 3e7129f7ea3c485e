// Addresses. Each view keeps all that chooses it after the "#", so any view can be shared.
import { arrayOf, bytesOf, hex } from "./bytes.js";

/** @param {Bytes | number} value */
function encode(value) {
  const characters = Array.from(arrayOf(typeof value === "number" ? String(value) : value), (byte) => {
    const character = String.fromCharCode(byte);
    return /[\w.,~-]/.test(character) ? character : `%${hex(byte)}`;
  });
  return characters.join("");
}

/** @param {string} text */
function decode(text) {
  const parts = text.split(/(%[0-9a-f]{2})/i);
  return bytesOf(
    Uint8Array.from(parts.flatMap((part, i) => (i % 2 ? [parseInt(part.slice(1), 16)] : [...arrayOf(part)]))),
  );
}

/**
 * Returns "?a=1&b=2", without the values that are empty.
 * @param {Query} query
 */
export function queryText(query) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    value == null || value === "" ? [] : [`${encode(name)}=${encode(value)}`],
  );
  return pairs.length > 0 ? `?${pairs.join("&")}` : "";
}

/** @param {string} page @param {Query} [query] */
export function address(page, query = {}) {
  return `#/${page}${queryText(query)}`;
}

/**
 * The same view with some other values.
 * @param {Route} route @param {Query} changes
 */
export function varied(route, changes) {
  return address(route.page, { ...route.query, ...changes });
}

/** @returns {Route} */
export function currentRoute() {
  const [, page, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const pairs = query
    .split("&")
    .filter((pair) => pair.includes("="))
    .map((pair) => {
      const at = pair.indexOf("=");
      return [pair.slice(0, at), decode(pair.slice(at + 1))];
    });
  return { page, query: Object.fromEntries(pairs) };
}

/** Asks the application to draw the page again now. */
export function refresh() {
  dispatchEvent(new Event("refresh"));
}
