// Browsing, searching and following a topic's records.
import { ApiError, get, sentence } from "./api.js";
import { shown } from "./bytes.js";
import { field, input, select, toast } from "./dialogs.js";
import { h } from "./dom.js";
import { Feed } from "./feed.js";
import { counted, exact, moment, size } from "./format.js";
import { expandable, glimpse, payload } from "./payload.js";
import { address, queryText, refresh, varied } from "./route.js";
import { button, empty, heading } from "./widgets.js";

/** The server reads this many partitions at a time. */
const MAX_PARTITIONS = 128;

/** @type {{id: string, feed: Feed} | undefined} */
let open;
let showsWaiting = false;

/** @param {Route} route @param {Topic} topic */
function searchForm(route, topic) {
  const { partitions, order, from, time, key, text } = route.query;
  const start = time ? "time" : from ? "offset" : order === "oldest" ? "oldest" : "newest";
  /** @param {SubmitEvent & {target: HTMLFormElement}} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const values = new FormData(event.target);
    /** @param {string} name */
    const typed = (name) => String(values.get(name));
    location.assign(
      address("topic", {
        topic: topic.name,
        partitions: typed("partitions").replace(/\s/g, "").replace("–", "-"),
        order: typed("start") === "newest" ? null : "oldest",
        from: typed("start") === "offset" ? typed("from") || 0 : null,
        time: typed("start") === "time" && typed("time") ? new Date(typed("time")).getTime() : null,
        key: typed("key"),
        text: typed("text"),
      }),
    );
  };
  const count = topic.partition_count;
  const starts = /** @type {[string, string][]} */ ([
    ["newest", "Newest"],
    ["oldest", "Oldest"],
    ["offset", "An offset"],
    ["time", "A time"],
  ]);
  return h(
    "form.search",
    { role: "search", onsubmit },
    field(
      "Partitions",
      input("partitions", {
        value: shown(partitions),
        size: 8,
        pattern: "\\s*\\d+\\s*([\\-–]\\s*\\d+\\s*)?",
        title: "A number, or a range such as 0-15",
        placeholder: count > MAX_PARTITIONS ? `0-${MAX_PARTITIONS - 1}` : "All",
      }),
    ),
    field("Start from", select("start", starts, start)),
    h("div.if-offset", null, field("Offset", input("from", { type: "number", min: 0, value: shown(from) }))),
    h(
      "div.if-time",
      null,
      field(
        "Local time",
        input("time", {
          type: "datetime-local",
          step: 1,
          value: time && moment(Number(time)).slice(0, 19).replace(" ", "T"),
        }),
      ),
    ),
    h("div.wide", null, field("Key is", input("key", { value: shown(key) }))),
    h("div.wide", null, field("Contains", input("text", { value: shown(text) }))),
    h("button.button.primary", null, "Search"),
  );
}

/** @param {string} topic @param {StoredRecord} record */
function recordLine(topic, record) {
  const line = expandable(
    `${record.partition}:${record.offset}`,
    [
      h("span.place", null, h("span.note", null, `${record.partition} / `), record.offset),
      h("span.when", null, moment(record.timestamp)),
      h("code.key", null, shown(record.key)),
      h("code.glimpse", null, glimpse(record.value)),
      h("span.size", null, size(record.value_bytes)),
    ],
    () => payload(topic, record),
  );
  line.toggleAttribute("data-fixed", true);
  return line;
}

/** New records would move what the reader has opened, selected, focused or scrolled to. */
function isReading() {
  const list = document.querySelector(".entries");
  const selection = getSelection();
  return (
    !!list &&
    (list.getBoundingClientRect().top < 0 ||
      !!list.querySelector("[open], :focus-visible") ||
      (!!selection && !selection.isCollapsed && list.contains(selection.anchorNode)))
  );
}

/** @param {Route} route @param {Topic} topic */
async function currentFeed(route, topic) {
  const { partitions, order, from, time, key, text, paused } = route.query;
  const query = { topic: topic.name, partitions, order, from, time, key, text };
  // A feed keeps to the partitions that it began with, so added ones need a new feed.
  const id = topic.id + queryText({ ...query, partitions: partitions ?? `all ${topic.partition_count}` });
  if (open?.id !== id || !document.querySelector(".search")) open = { id, feed: new Feed(query) };
  const { feed } = open;
  if (!feed.hasBegun) await feed.extend();
  else if (!paused) await feed.follow(showsWaiting || !isReading());
  showsWaiting = false;
  return feed;
}

/** @param {Feed} feed @param {boolean} isFiltered */
function feedEnd(feed, isFiltered) {
  const more = () => feed.extend().then(refresh, (error) => toast(sentence(error), "error"));
  return h(
    "div.pager",
    null,
    h(
      "span.note",
      null,
      `${counted(feed.records.length, "record")} shown`,
      isFiltered && `, ${exact(feed.examined)} searched`,
    ),
    feed.hasMore && button(isFiltered ? "Search further" : "Load more", more),
  );
}

/** @param {Route} route @param {Topic} topic @returns {Promise<Child>} */
export async function recordsTab(route, topic) {
  if (topic.in_memory) {
    return h(
      "section.card",
      null,
      empty("These records can't be shown", "A memory topic's records live only inside its host."),
    );
  }
  let feed;
  try {
    feed = await currentFeed(route, topic);
  } catch (error) {
    if (!(error instanceof ApiError) || error.status < 400 || error.status > 404) throw error;
    return h(
      "section.card",
      null,
      searchForm(route, topic),
      empty("This search can't be made", sentence(error)),
    );
  }
  const { key, text, paused, partitions } = route.query;
  const isFiltered = !!(key || text);
  const showNew = () => {
    showsWaiting = true;
    scrollTo(0, 0);
    refresh();
  };
  const none = isFiltered
    ? empty("No record matches", feed.hasMore ? "There are more to search." : "New matches will appear here.")
    : empty("No records here", "New ones will appear as they are stored.");
  return h(
    "section.card",
    null,
    searchForm(route, topic),
    [...feed.damage].map((message) => h("p.failure", null, message)),
    h(
      "div.card-head",
      null,
      h(
        `span.following${paused ? "" : ".on"}`,
        null,
        paused ? "Paused" : !feed.goesBack && feed.hasMore ? "Oldest first" : "Following new records",
        !partitions && topic.partition_count > MAX_PARTITIONS && ` in the first ${MAX_PARTITIONS} partitions`,
      ),
      h("a.button", { href: varied(route, { paused: paused ? null : 1 }) }, paused ? "Follow" : "Pause"),
    ),
    feed.records.length === 0
      ? none
      : [
          h(
            "div.entry-head",
            { "aria-hidden": "true" },
            h("span.place", null, "Partition / offset"),
            h("span.when", null, "Time"),
            h("span.key", null, "Key"),
            h("span.glimpse", null, "Value"),
            h("span.size", null, "Size"),
          ),
          h(
            "div.entries",
            null,
            feed.records.map((record) => recordLine(topic.name, record)),
          ),
        ],
    (feed.records.length > 0 || isFiltered) && feedEnd(feed, isFiltered),
    feed.waiting > 0 && h("div.waiting", null, button("Show new records", showNew, "primary")),
  );
}

/** @type {View} */
export async function recordView(route) {
  const topic = shown(route.query.topic);
  const [partition, offset] = [Number(route.query.partition), Number(route.query.offset)];
  /** @type {RecordPage} */
  const page = await get("records", {
    topic,
    partitions: partition,
    order: "oldest",
    from: offset,
    until: offset + 1,
  });
  const [record] = page.records;
  if (record?.offset !== offset)
    throw new ApiError(page.damage[0] ?? "there is no record at that offset; it may have been removed", 404);
  const onwards = address("topic", { topic, partitions: partition, order: "oldest", from: offset });
  return [
    heading(`Offset ${offset} of partition ${partition}`, {
      parent: [topic, address("topic", { topic })],
      actions: h("a.button", { href: onwards }, "Browse from here"),
    }),
    h("section.card", null, payload(topic, record)),
  ];
}
