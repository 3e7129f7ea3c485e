// The parts that every page is made of.
import { shown } from "./bytes.js";
import { h } from "./dom.js";
import { exact } from "./format.js";
import { address, varied } from "./route.js";

export const PAGE_ROWS = 100;

/**
 * @param {Child} title @param {{parent?: [string, string], note?: Child, actions?: Child}} parts
 * `parent` is the name and the address of the page above
 */
export function heading(title, { parent, note, actions } = {}) {
  return h(
    "div.heading",
    null,
    h(
      "div",
      null,
      parent && h("a.parent", { href: parent[1] }, `‹ ${parent[0]}`),
      h("h1", null, title),
      note && h("p.note", null, note),
    ),
    h("div.actions", null, actions),
  );
}

/** @param {string} title @param {Child} body @param {Child} [aside] */
export function card(title, body, aside) {
  return h(
    "section.card",
    { "data-key": title },
    h("div.card-head", null, h("h2", null, title), aside && h("div.actions", null, aside)),
    body,
  );
}

/** @param {string} label @param {string} value @param {Child} [detail] */
export function tile(label, value, detail) {
  return h(
    "div.tile",
    null,
    h("div.label", null, label),
    h("div.value", null, value),
    h("div.note", null, detail),
  );
}

/** @param {Child[]} children */
export const tiles = (...children) => h("div.tiles", null, children);

/** @param {string} text @param {"good" | "warning" | "error" | "plain"} [tone] */
export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, null, text);

/**
 * @param {string} text @param {(event: MouseEvent) => unknown} onclick
 * @param {"plain" | "primary" | "danger"} [tone]
 */
export const button = (text, onclick, tone = "plain") =>
  h(`button.button.${tone}`, { type: "button", "data-key": text, onclick }, text);

/**
 * A link to a topic, a group or a queue. A name of only spaces gets quotes, or there would be nothing to click.
 * @param {string} kind @param {Bytes} name
 */
export const link = (kind, name) =>
  h("a.name", { href: address(kind, { [kind]: name }) }, shown(name).replace(/^\s+$/, '"$&"'));

/** @param {string} title @param {Child} advice */
export const empty = (title, advice) =>
  h("div.empty", null, h("strong", null, title), h("p.note", null, advice));

/** @param {[string, Child][]} pairs */
export const facts = (pairs) =>
  h(
    "dl.facts",
    null,
    pairs.map(([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value))),
  );

/**
 * @template T
 * @typedef {{title: string, cell: (row: T) => Child, number?: boolean, minor?: boolean, sort?: string}} Column
 * A minor column is left out on a narrow screen. `sort` is the figure that its heading sorts by.
 */

/**
 * @template T
 * @param {Column<T>[]} columns @param {T[]} rows @param {(row: T) => string} keyOf @param {Route} [route]
 */
export function table(columns, rows, keyOf, route) {
  const classes = columns.map(({ number, minor }) => (number ? ".number" : "") + (minor ? ".minor" : ""));
  const head = columns.map(({ title, sort }, i) => {
    const isSorted = sort !== undefined && sort === (route?.query.sort ?? "");
    return h(
      `th${classes[i]}`,
      { scope: "col", "aria-sort": isSorted && (sort ? "descending" : "ascending") },
      route && sort !== undefined ? h("a", { href: varied(route, { sort, skip: null }) }, title) : title,
    );
  });
  return h(
    "div.scroller",
    null,
    h(
      "table",
      null,
      h("thead", null, h("tr", null, head)),
      h(
        "tbody",
        null,
        rows.map((row) =>
          h(
            "tr",
            { "data-key": keyOf(row) },
            columns.map(({ cell }, i) => h(`td${classes[i]}`, null, cell(row))),
          ),
        ),
      ),
    ),
  );
}

/** @param {Route} route @param {number} total */
export function pager(route, total) {
  const skip = Number(route.query.skip ?? 0);
  /** @param {{target: HTMLAnchorElement}} event */
  const onclick = ({ target }) => {
    if (target.href) target.closest(".card")?.scrollIntoView();
  };
  /** @param {string} text @param {number} to */
  const step = (text, to) =>
    h(
      "a.button",
      { href: to >= 0 && to < total && varied(route, { skip: to || null }), "data-key": text, onclick },
      text,
    );
  return (
    (total > PAGE_ROWS || skip > 0) &&
    h(
      "nav.pager",
      { "aria-label": "Pages" },
      h(
        "span.note",
        null,
        `${exact(Math.min(skip + 1, total))}–${exact(Math.min(skip + PAGE_ROWS, total))} of ${exact(total)}`,
      ),
      step("Previous", skip > 0 ? Math.max(Math.min(skip, total) - PAGE_ROWS, 0) : -1),
      step("Next", skip + PAGE_ROWS),
    )
  );
}

/** @param {[string, string, Child?][]} items each has a title and an address @param {string} current a title */
export function tabs(items, current) {
  return h(
    "nav.tabs",
    { "aria-label": "Views" },
    items.map(([title, href, extra]) =>
      h("a", { href, "aria-current": title === current && "page" }, title, extra),
    ),
  );
}

/**
 * A box that narrows a list while you type.
 * @param {Route} route @param {string} name @param {string} label
 */
export function filterBox(route, name, label) {
  /** @param {{target: HTMLInputElement}} event */
  const oninput = ({ target }) => location.replace(varied(route, { [name]: target.value, skip: null }));
  return h(
    "form.filter",
    { role: "search", onsubmit: () => false },
    h("input", {
      type: "search",
      placeholder: label,
      "aria-label": label,
      value: shown(route.query[name]),
      oninput,
    }),
  );
}

/**
 * A list of topics, groups or queues, with its filter and its pages.
 * @param {Route} route @param {List} list @param {Column<Row>[]} columns @param {Child} ifNone
 */
export function listing(route, list, columns, ifNone) {
  const isEmpty = list.total === 0;
  return h(
    "section.card",
    null,
    (!isEmpty || !!route.query.filter) &&
      h(
        "div.card-head",
        null,
        filterBox(route, "filter", "Filter by name"),
        h("span.note", null, `${exact(list.total)} in all`),
      ),
    !isEmpty && table(columns, list.items, (row) => JSON.stringify(row.name), route),
    isEmpty && (route.query.filter ? empty("No name matches", "Try a shorter filter.") : ifNone),
    pager(route, list.total),
  );
}
