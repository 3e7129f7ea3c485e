// The list of topics, and one topic's records, partitions and settings.
import { get } from "./api.js";
import { shown } from "./bytes.js";
import { chart, charts, perSecond } from "./chart.js";
import { changeButton } from "./dialogs.js";
import { h } from "./dom.js";
import { byteRate, exact, rate, short, size } from "./format.js";
import { recordsTab } from "./records.js";
import { address } from "./route.js";
import { alterTopic, createTopic, sendRecord } from "./topic-forms.js";
import {
  PAGE_ROWS,
  badge,
  button,
  card,
  empty,
  facts,
  heading,
  link,
  listing,
  pager,
  table,
  tabs,
  tile,
  tiles,
} from "./widgets.js";

/** @type {View} */
export async function topicsView(route, overview) {
  const { filter, sort, skip } = route.query;
  return [
    heading("Topics", { actions: !overview.read_only && button("Create a topic", createTopic, "primary") }),
    listing(
      route,
      await get("topics", { filter, sort, skip, limit: PAGE_ROWS }),
      [
        {
          title: "Name",
          sort: "",
          cell: (row) => [link("topic", row.name), !!row.halted_partitions && badge("Halted", "error")],
        },
        {
          title: "Partitions",
          sort: "partitions",
          number: true,
          minor: true,
          cell: (row) => exact(row.partitions),
        },
        { title: "Records", sort: "records", number: true, cell: (row) => exact(row.records) },
        { title: "Size", sort: "bytes", number: true, cell: (row) => size(row.bytes) },
        {
          title: "In",
          sort: "produced_records_per_second",
          number: true,
          minor: true,
          cell: (row) => rate(row.produced_records_per_second),
        },
        {
          title: "Out",
          sort: "read_bytes_per_second",
          number: true,
          minor: true,
          cell: (row) => byteRate(row.read_bytes_per_second),
        },
      ],
      empty("No topics yet", "A topic is a named log of records. Create one here, or from your program."),
    ),
  ];
}

/** @param {Route} route @param {Topic} topic */
async function partitionsTab(route, topic) {
  /** @type {Series} */
  const series = await get("history", { topic: topic.name });
  /** @param {Partition} partition */
  const stateOf = ({ problem, stable_offset, end_offset }) =>
    problem
      ? h("span.problem", null, problem)
      : stable_offset < end_offset && badge(`A transaction holds readers at ${exact(stable_offset)}`);
  return [
    charts(
      chart({
        title: "Records in",
        ages: series.age_ms,
        format: rate,
        lines: [{ name: "In", values: perSecond(series, "produced_records") }],
      }),
    ),
    card("Partitions", [
      table(
        [
          {
            title: "Partition",
            cell: ({ partition }) =>
              h("a", { href: address("topic", { topic: topic.name, partitions: partition }) }, partition),
          },
          { title: "Start", number: true, minor: true, cell: (row) => exact(row.start_offset) },
          { title: "End", number: true, cell: (row) => exact(row.end_offset) },
          { title: "Records", number: true, cell: (row) => exact(row.records) },
          { title: "Size", number: true, cell: (row) => size(row.bytes) },
          { title: "Segments", number: true, minor: true, cell: (row) => exact(row.segments) },
          { title: "Notes", cell: stateOf },
        ],
        topic.partitions,
        (row) => String(row.partition),
      ),
      pager(route, topic.partition_count),
    ]),
  ];
}

/**
 * A setting that has no effect is left out, unless someone has set it.
 * @param {Topic} topic
 */
function settingsTab(topic) {
  return card("Settings", [
    facts([
      ["Id", h("code", null, topic.id)],
      ["Notes", shown(topic.notes) || h("span.note", null, "none")],
    ]),
    table(
      [
        { title: "Name", cell: ({ name }) => h("code", null, name) },
        {
          title: "Value",
          cell: (row) => [
            row.value,
            !row.default && badge("Set", "good"),
            row.needs && badge(`No effect without ${row.needs}`, "warning"),
          ],
        },
      ],
      topic.settings.filter((row) => !row.needs || !row.default),
      ({ name }) => name,
    ),
  ]);
}

/** @type {View} */
export async function topicView(route, overview) {
  const { tab, skip } = route.query;
  /** @type {Topic} */
  const topic = await get("topic", {
    topic: route.query.topic,
    skip,
    limit: tab === "partitions" ? PAGE_ROWS : 0,
  });
  const { name, metrics } = topic;
  const current = tab === "partitions" ? "Partitions" : tab === "settings" ? "Settings" : "Records";
  const actions = !overview.read_only && [
    !topic.in_memory && button("Send a record", () => sendRecord(topic), "primary"),
    button("Edit", () => alterTopic(topic)),
    changeButton(
      {
        path: "topic/delete",
        query: { topic: name },
        verb: "Delete",
        subject: name,
        said: () => `Deleted ${name}`,
        then: address("topics"),
      },
      "danger",
    ),
  ];
  return [
    heading([name, topic.in_memory && badge("In memory")], {
      parent: ["Topics", address("topics")],
      actions,
    }),
    tiles(
      tile("Records", short(metrics.records)),
      tile("Size", size(metrics.bytes)),
      tile("Partitions", exact(topic.partition_count)),
      tile("In", rate(metrics.produced_records_per_second)),
      tile("Out", byteRate(metrics.read_bytes_per_second)),
    ),
    tabs(
      [
        ["Records", address("topic", { topic: name })],
        ["Partitions", address("topic", { topic: name, tab: "partitions" })],
        ["Settings", address("topic", { topic: name, tab: "settings" })],
      ],
      current,
    ),
    h(
      "div.stack",
      { "data-key": current },
      current === "Records"
        ? await recordsTab(route, topic)
        : current === "Partitions"
          ? await partitionsTab(route, topic)
          : settingsTab(topic),
    ),
  ];
}
