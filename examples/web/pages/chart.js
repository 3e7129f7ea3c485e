// A line chart of the last hour. The pointer or the arrow keys pick a moment.
import { h, update } from "./dom.js";
import { duration, moment } from "./format.js";

const WIDTH = 600;
const HEIGHT = 100;
const LEAST_SPAN_MS = 60e3;

/** @typedef {{name: string, values: (number | null)[]}} Line */
/** @typedef {{title: string, ages: number[], lines: Line[], format: import("./format.js").Format, binary?: boolean}} Chart */

/**
 * How far along each chart its reader points, from 0 to 1.
 * @type {Map<string, number>}
 */
const pointers = new Map();

/**
 * Divides each rise of one count by that of another. A count that falls was reset, and leaves a gap.
 * @param {(number | null)[]} counts @param {(number | null)[]} by
 */
export function perRise(counts, by) {
  return counts.map((count, i) => {
    const [before, unit, unitBefore] = [counts[i - 1], by[i], by[i - 1]];
    if (count == null || before == null || unit == null || unitBefore == null) return null;
    return count >= before && unit > unitBefore ? (count - before) / (unit - unitBefore) : null;
  });
}

/** @param {Series} series @param {string} figure */
export const perSecond = (series, figure) =>
  perRise(
    series[figure],
    series.age_ms.map((age) => -age / 1000),
  );

/**
 * A round number that is at least `most`.
 * @param {number} most @param {boolean} binary
 */
function ceiling(most, binary) {
  const unit = binary ? 1024 ** Math.floor(Math.log2(Math.max(most, 1)) / 10) : 1;
  const power = unit * 10 ** Math.floor(Math.log10(Math.max(most / unit, 1)));
  return power * ([2, 3, 4, 6, 8].find((step) => step * power >= most) ?? 10);
}

/**
 * Returns the runs of points between the gaps.
 * @param {number[]} xs @param {Line} line @param {number} top
 */
function runsOf(xs, line, top) {
  /** @type {[string, string][][]} */
  const runs = [[]];
  line.values.forEach((value, i) => {
    if (value == null) runs.push([]);
    else runs[runs.length - 1].push([xs[i].toFixed(1), (HEIGHT * (1 - value / top)).toFixed(1)]);
  });
  return runs.filter((run) => run.length > 0);
}

/** @param {Chart} spec @returns {HTMLElement} */
export function chart(spec) {
  const { title, ages, lines, format } = spec;
  const latest = ages[ages.length - 1] ?? 0;
  const span = Math.max((ages[0] ?? 0) - latest, LEAST_SPAN_MS);
  const xs = ages.map((age) => WIDTH * (1 - (age - latest) / span));
  const known = lines
    .flatMap((line) => line.values)
    .filter((value) => value != null)
    .map(Number);
  const top = ceiling(Math.max(0, ...known), spec.binary ?? false);
  const pointer = pointers.get(title);
  const distances = xs.map((x) => Math.abs(x - WIDTH * (pointer ?? 1)));
  const at = distances.indexOf(Math.min(...distances));

  /** @param {Event} event @param {number} [place] */
  const point = (event, place) => {
    if (place === undefined) pointers.delete(title);
    else pointers.set(title, Math.min(Math.max(place, 0), 1));
    update(
      /** @type {Element} */ (/** @type {Element} */ (event.currentTarget).closest("figure")),
      chart(spec),
    );
  };
  /** @param {PointerEvent & {currentTarget: Element}} event */
  const onpointermove = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    point(event, (event.clientX - box.left) / box.width);
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    const step = event.key === "ArrowLeft" ? -1 : event.key === "ArrowRight" ? 1 : 0;
    if (step !== 0) point(event, (xs[at + step] ?? xs[at]) / WIDTH);
  };
  const paths = lines.map((line, i) => {
    const runs = runsOf(xs, line, top);
    const areas = runs.map((run) => `M${run[0][0]},${HEIGHT}L${run.join("L")}V${HEIGHT}Z`);
    return [
      h(`path.area.series-${i}`, { d: areas.join("") }),
      h(`path.line.series-${i}`, { d: runs.map((run) => `M${run.join("L")}h0`).join("") }),
    ];
  });
  return h(
    "figure.chart.card",
    { "data-key": title },
    h(
      "figcaption",
      null,
      h("h2", null, title),
      h(
        "div.legend",
        null,
        lines.map((line, i) =>
          h(
            `span.series-${i}`,
            null,
            lines.length > 1 && `${line.name} `,
            h("b", null, format(line.values[at])),
          ),
        ),
      ),
    ),
    h(
      "div.scale",
      { "aria-hidden": "true" },
      [top, top / 2, 0].map((value) => h("span", null, known.length > 0 && format(value))),
    ),
    h(
      "div.plot",
      {
        tabindex: 0,
        role: "img",
        "aria-label": `${title} over time`,
        onpointermove,
        onkeydown,
        onpointerleave: point,
        onblur: point,
      },
      h(
        "svg",
        { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" },
        h("path.grid", { d: `M0,0H${WIDTH}M0,${HEIGHT / 2}H${WIDTH}M0,${HEIGHT}H${WIDTH}` }),
        paths,
        pointer !== undefined && at >= 0 && h("path.cursor", { d: `M${xs[at]},0V${HEIGHT}` }),
      ),
      known.length === 0 &&
        h("span.note", null, ages.length < 2 ? "Collecting figures…" : "No figures in this time"),
    ),
    h(
      "div.axis",
      null,
      h("span", null, `${duration(span)} ago`),
      h("span", null, pointer !== undefined && at >= 0 ? moment(Date.now() - ages[at]).slice(11, 19) : "now"),
    ),
  );
}

/** @param {Child[]} children */
export const charts = (...children) => h("div.charts", null, children);
