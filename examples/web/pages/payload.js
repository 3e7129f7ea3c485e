// One record in full: JSON is laid out, binary is shown as hex, and a large value is cut.
import { apiAddress, get, sentence } from "./api.js";
import { arrayOf, hex, shown, visible } from "./bytes.js";
import { toast } from "./dialogs.js";
import { h } from "./dom.js";
import { moment, size } from "./format.js";
import { address } from "./route.js";
import { button, facts } from "./widgets.js";

/** A browser lays out more than this too slowly, so it is left to a download. */
const MAX_SHOWN_BYTES = 2 ** 20;
const MAX_COLOURED_LENGTH = 100000;
const MAX_INDENT = 24;
const JSON_TOKEN = /"(?:[^"\\]|\\.)*"?(\s*:)?|[{[]\s*[}\]]|[{}[\],]|[^\s{}[\],"]+/gs;

/** @param {string} text @param {boolean} isCut */
function isJson(text, isCut) {
  if (isCut) return /^\s*(\[\s*)*(\{\s*"|\[\s*["\d-])/.test(text.slice(0, 200));
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

/**
 * This only moves white space. Parsing and printing would round large numbers.
 * @param {string} text
 */
function layOut(text) {
  /** @type {Child[]} */
  const parts = [];
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(Math.max(depth, 0), MAX_INDENT))}`;
  for (const [token, colon] of text.matchAll(JSON_TOKEN)) {
    if (token === "{" || token === "[") parts.push(token + (depth++, newLine()));
    else if (token === "}" || token === "]") parts.push((depth--, newLine()) + token);
    else if (token === ",") parts.push(token + newLine());
    else {
      const kind = colon ? "key" : token[0] === '"' ? "string" : "literal";
      const word = visible(colon ? `${token} ` : token);
      parts.push(text.length > MAX_COLOURED_LENGTH ? word : h(`span.json-${kind}`, null, word));
    }
  }
  return text.length > MAX_COLOURED_LENGTH ? parts.join("") : parts;
}

/** @param {Uint8Array} array */
function hexDump(array) {
  const lines = [];
  for (let at = 0; at < array.length; at += 16) {
    const row = [...array.subarray(at, at + 16)];
    const text = row.map((byte) => (byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : "."));
    lines.push(
      `${hex(at, 6)}  ${row
        .map((byte) => hex(byte))
        .join(" ")
        .padEnd(48)} ${text.join("")}`,
    );
  }
  return lines.join("\n");
}

/** @param {Bytes | null} value @param {boolean} isCut */
function valueBlock(value, isCut) {
  if (value === null || value === "")
    return h("p.note", null, value === null ? "It has no value." : "Its value is empty.");
  if (typeof value !== "string") return h("pre.hex", { tabindex: 0 }, hexDump(arrayOf(value)));
  return h("pre", { tabindex: 0 }, isJson(value, isCut) ? layOut(value) : visible(value));
}

/**
 * A value on one line.
 * @param {Bytes | null} value
 */
export function glimpse(value) {
  if (value === null) return h("span.note", null, "no value");
  if (typeof value === "string") return shown(value.slice(0, 300));
  return [
    h("span.note", null, "hex "),
    Array.from(arrayOf(value).subarray(0, 48), (byte) => hex(byte)).join(" "),
  ];
}

/** @param {string} topic @param {StoredRecord} record @returns {HTMLElement} */
export function payload(topic, record) {
  const place = { topic, partition: record.partition, offset: record.offset };
  const heldBytes = record.value === null ? 0 : arrayOf(record.value).length;
  const valueBytes = record.value_bytes ?? heldBytes;
  const showAll = async () => {
    try {
      const whole = payload(topic, await get("record", place));
      element.replaceWith(whole);
      whole.querySelector("pre")?.focus({ preventScroll: true });
    } catch (error) {
      toast(sentence(error), "error");
    }
  };
  /** @type {[string, Child][]} */
  const headers = record.headers.map(({ name, value }) => [
    shown(name),
    h("code", null, glimpseWhole(value)),
  ]);
  const element = h(
    "div.payload",
    { "data-fixed": true, "data-key": `${record.partition}:${record.offset}` },
    facts([
      ["Time", moment(record.timestamp)],
      ["Key", h("code", null, glimpseWhole(record.key))],
      ["Size", size(valueBytes)],
    ]),
    headers.length > 0 && [h("h3", null, "Headers"), facts(headers)],
    valueBlock(record.value, heldBytes < valueBytes),
    h(
      "div.actions",
      null,
      record.cut &&
        h(
          "span.note",
          null,
          heldBytes < valueBytes ? `This is the first ${size(heldBytes)}.` : "Its key or headers are cut.",
        ),
      record.cut && valueBytes <= MAX_SHOWN_BYTES && button("Show all", showAll),
      h(
        "a.button",
        { href: apiAddress("value", place), download: `${topic}-${place.partition}-${place.offset}` },
        "Download value",
      ),
      h(
        "a.button",
        { href: apiAddress("record", place), download: `${topic}-${place.partition}-${place.offset}.json` },
        "Download as JSON",
      ),
      h("a.button", { href: address("record", place) }, "Link"),
    ),
  );
  return element;
}

/** @param {Bytes | null} bytes */
function glimpseWhole(bytes) {
  return bytes === null ? h("span.note", null, "none") : shown(bytes);
}

/**
 * A line that opens to show more. That is made only when it is first opened.
 * @param {string} key @param {Child} summary @param {() => Child} details
 */
export function expandable(key, summary, details) {
  /** @param {{target: HTMLDetailsElement}} event */
  const ontoggle = ({ target }) => {
    const body = /** @type {Element} */ (target.lastElementChild);
    if (!body.hasChildNodes()) body.append(h("div", null, details()));
  };
  return h(
    "details.entry",
    { "data-key": key, ontoggle },
    h("summary", null, summary),
    h("div", { "data-fixed": true }),
  );
}
