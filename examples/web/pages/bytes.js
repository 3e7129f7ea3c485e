// Names, keys and values, which may be any bytes.

/** @param {Bytes} bytes */
export function arrayOf(bytes) {
  if (typeof bytes === "string") return new TextEncoder().encode(bytes);
  return Uint8Array.from(atob(bytes.base64), (character) => character.charCodeAt(0));
}

/** @param {Uint8Array} array @returns {Bytes} */
export function bytesOf(array) {
  try {
    return new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(array);
  } catch {
    return { base64: btoa(Array.from(array, (byte) => String.fromCharCode(byte)).join("")) };
  }
}

/** @param {number} number @param {number} [digits] */
export function hex(number, digits = 2) {
  return number.toString(16).padStart(digits, "0");
}

/**
 * Escapes the characters that would hide text, or reverse it.
 * @param {string} text
 */
export function visible(text) {
  return text.replace(
    /[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g,
    (character) => `\\u${hex(character.charCodeAt(0), 4)}`,
  );
}

/**
 * One line for any bytes.
 * @param {Bytes | null | undefined} bytes
 */
export function shown(bytes) {
  if (bytes == null) return "";
  if (typeof bytes === "string") return visible(bytes).replace(/\r?\n/g, " ↵ ");
  const characters = Array.from(arrayOf(bytes), (byte) =>
    byte >= 0x20 && byte < 0x7f ? String.fromCharCode(byte) : `\\x${hex(byte)}`,
  );
  return characters.join("");
}
