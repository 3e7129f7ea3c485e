// Calls of the API. Its paths are relative, so each carries the token that is in the page's own.
import { queryText } from "./route.js";

export const NEEDS_CONFIRMATION = 428;

export class ApiError extends Error {
  /** @param {string} message @param {number} status 0 if there was no answer */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {string} path @param {Query} query */
export function apiAddress(path, query) {
  return `api/${path}${queryText(query)}`;
}

/** @param {string} url @param {RequestInit} options */
async function call(url, options) {
  let response, answer;
  try {
    response = await fetch(url, options);
    answer = await response.json();
  } catch {
    throw new ApiError("mqctl web does not answer. It may have been stopped.", 0);
  }
  if (!response.ok) throw new ApiError(answer.error, response.status);
  return answer;
}

/** @param {string} path @param {Query} [query] @returns {Promise<any>} */
export function get(path, query = {}) {
  return call(apiAddress(path, query), { signal: /** @type {any} */ (AbortSignal).timeout(30000) });
}

/** @param {string} path @param {Query} query @param {object} body @returns {Promise<any>} */
export function post(path, query, body) {
  const headers = { "Content-Type": "application/json" };
  return call(apiAddress(path, query), { method: "POST", headers, body: JSON.stringify(body) });
}

/**
 * The library's messages start in lower case.
 * @param {unknown} error
 */
export function sentence(error) {
  const text = error instanceof Error ? error.message : String(error);
  return text
    .replace(/^(?!mqctl)[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1))
    .replace(/[^.]$/, "$&.");
}
