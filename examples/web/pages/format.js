// Figures, as people read them. Each function shows one that is not known as a dash.

export const UNKNOWN = "–";

/** @typedef {(value: number | null | undefined) => string} Format */

/** @param {(value: number) => string} format @returns {Format} */
const ifKnown = (format) => (value) => (value == null ? UNKNOWN : format(value));

const threeDigits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {number} value @param {[number, string][]} units the largest first */
function scaled(value, units) {
  const [size, unit] = units.find(([least]) => value >= least * 0.9995) ?? units[units.length - 1];
  return threeDigits.format(value / size) + unit;
}

export const exact = ifKnown((value) => value.toLocaleString("en"));
export const short = ifKnown((value) =>
  scaled(value, [
    [1e12, " T"],
    [1e9, " G"],
    [1e6, " M"],
    [1e3, " k"],
    [1, ""],
  ]),
);
export const size = ifKnown((value) =>
  scaled(value, [
    [2 ** 40, " TiB"],
    [2 ** 30, " GiB"],
    [2 ** 20, " MiB"],
    [2 ** 10, " KiB"],
    [1, " B"],
  ]),
);
export const duration = ifKnown((ms) =>
  scaled(ms, [
    [86400e3, " d"],
    [3600e3, " h"],
    [60e3, " min"],
    [1e3, " s"],
    [1, " ms"],
  ]),
);
export const microseconds = ifKnown((us) => (us < 1000 ? `${Math.round(us)} µs` : duration(us / 1000)));
export const rate = ifKnown((value) => `${short(value)}/s`);
export const byteRate = ifKnown((value) => `${size(value)}/s`);

/** In local time. A record's timestamp may be any number. */
export const moment = ifKnown((ms) => {
  const local = new Date(ms - new Date(ms).getTimezoneOffset() * 60e3);
  if (ms < 0) return UNKNOWN;
  return Number.isNaN(local.getTime()) ? String(ms) : local.toISOString().replace("T", " ").slice(0, -1);
});

/** As in "3 s ago" or "in 2 min". */
export const relative = ifKnown((ms) =>
  ms > Date.now() ? `in ${duration(ms - Date.now())}` : `${duration(Date.now() - ms)} ago`,
);

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${exact(count)} ${noun}${count === 1 ? "" : "s"}`;
}
