// The list of consumer groups, and one group's members and lag.
import { get } from "./api.js";
import { shown } from "./bytes.js";
import { chart, charts } from "./chart.js";
import { changeButton, field, input, make, openForm, optionalNumber, select } from "./dialogs.js";
import { h } from "./dom.js";
import { UNKNOWN, duration, exact, rate, short, size } from "./format.js";
import { address } from "./route.js";
import {
  PAGE_ROWS,
  button,
  card,
  empty,
  heading,
  link,
  listing,
  pager,
  table,
  tile,
  tiles,
} from "./widgets.js";

/** @type {View} */
export async function groupsView(route) {
  const { filter, sort, skip } = route.query;
  return [
    heading("Consumer groups"),
    listing(
      route,
      await get("groups", { filter, sort, skip, limit: PAGE_ROWS }),
      [
        { title: "Name", sort: "", cell: (row) => link("group", row.name) },
        { title: "Members", sort: "members", number: true, cell: (row) => exact(row.members) },
        { title: "Lag", sort: "lag_records", number: true, cell: (row) => exact(row.lag_records) },
        {
          title: "Commits",
          sort: "commits_per_second",
          number: true,
          minor: true,
          cell: (row) => rate(row.commits_per_second),
        },
      ],
      empty("No groups yet", "A group appears once a consumer joins it, or commits an offset for it."),
    ),
  ];
}

/** @param {Group} group */
function resetGroup(group) {
  const name = shown(group.name);
  const starts = /** @type {[string, string][]} */ ([
    ["earliest", "The earliest record"],
    ["latest", "The end"],
    ["time", "A time"],
    ["offset", "An offset"],
  ]);
  return openForm(
    `Reset ${name}`,
    [
      field("Move to", select("start", starts)),
      h("div.if-offset", null, field("Offset", input("offset", { type: "number", min: 0 }))),
      h("div.if-time", null, field("Local time", input("time", { type: "datetime-local", step: 1 }))),
      h("div.half", null, field("Topic", select("topic", [["", "All its topics"], ...group.topics]))),
      h(
        "div.half",
        null,
        field("Partition", input("partition", { type: "number", min: 0, placeholder: "All" })),
      ),
    ],
    "Reset",
    async ({ start, offset, time, topic, partition }) => {
      if ((start === "time" && !time) || (start === "offset" && !offset))
        throw new Error(`give the ${start}`);
      const target =
        start === "time"
          ? { time: new Date(time).getTime() }
          : { to: start === "offset" ? Number(offset) : start };
      return make({
        path: "group/reset",
        query: { group: group.name },
        verb: "Reset",
        subject: name,
        body: { ...target, topic: topic || null, partition: optionalNumber(partition) },
        said: () => `Reset ${name}`,
      });
    },
  );
}

/** @param {number | null} id @param {Bytes | null} name */
const memberName = (id, name) => (id === null ? UNKNOWN : name === null ? `Member ${id}` : shown(name));

/** @param {Group} group @param {boolean} isLive */
function members(group, isLive) {
  if (group.members.length === 0) {
    return empty(
      "No members",
      isLive ? "No consumer of this group is open in the host." : "Only a running host has members.",
    );
  }
  return [
    table(
      [
        { title: "Member", cell: ({ id, name }) => h("span.name", null, memberName(id, name)) },
        {
          title: "Topics",
          cell: ({ topics }) =>
            h(
              "span.links",
              null,
              topics.map((topic) => link("topic", topic)),
            ),
        },
        { title: "Partitions", number: true, cell: ({ partitions }) => exact(partitions) },
      ],
      group.members,
      ({ id }) => String(id),
    ),
    group.member_count > group.members.length &&
      h("p.pager.note", null, `The first ${group.members.length} are shown.`),
  ];
}

/** @param {Place} place */
function committedLink({ topic, partition, committed }) {
  const href = address("topic", { topic, partitions: partition, order: "oldest", from: committed });
  return committed === null ? UNKNOWN : h("a", { href, title: "Browse from here" }, exact(committed));
}

/** @type {View} */
export async function groupView(route, overview) {
  /** @type {[Group, Series]} */
  const [group, series] = await Promise.all([
    get("group", { group: route.query.group, skip: route.query.skip, limit: PAGE_ROWS }),
    get("history", { group: route.query.group }),
  ]);
  const name = shown(group.name);
  const isLive = overview.host === "running";
  const actions = !overview.read_only && [
    button("Reset offsets", () => resetGroup(group)),
    changeButton(
      {
        path: "group/delete",
        query: { group: group.name },
        verb: "Delete",
        subject: name,
        said: () => `Deleted ${name}`,
        then: address("groups"),
      },
      "danger",
    ),
  ];
  return [
    heading(name, { parent: ["Groups", address("groups")], actions }),
    tiles(
      tile("Lag", short(group.lag), "Records after its commits"),
      tile("Oldest unread", group.lag > 0 ? duration(group.lag_ms) : UNKNOWN, "By the record's timestamp"),
      tile("Members", isLive ? exact(group.member_count) : UNKNOWN),
      tile("Partitions", exact(group.partition_count)),
    ),
    charts(
      chart({
        title: "Lag",
        ages: series.age_ms,
        format: short,
        lines: [{ name: "Lag", values: series.lag_records }],
      }),
    ),
    card("Members", members(group, isLive)),
    card("Partitions", [
      table(
        [
          { title: "Topic", cell: ({ topic }) => link("topic", topic) },
          { title: "Partition", number: true, cell: ({ partition }) => partition },
          { title: "Committed", number: true, minor: true, cell: committedLink },
          { title: "End", number: true, minor: true, cell: (row) => exact(row.end_offset) },
          { title: "Lag", number: true, cell: (row) => exact(row.lag) },
          { title: "Size of lag", number: true, minor: true, cell: (row) => size(row.lag_bytes) },
          {
            title: "Age",
            number: true,
            minor: true,
            cell: (row) => (row.lag > 0 ? duration(row.lag_ms) : UNKNOWN),
          },
          { title: "Held by", cell: (row) => h("span.name", null, memberName(row.member_id, row.member)) },
        ],
        group.partitions,
        (row) => `${row.topic} ${row.partition}`,
      ),
      pager(route, group.partition_count),
    ]),
  ];
}
