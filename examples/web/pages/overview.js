// The first page: health, traffic, space and replicas.
import { get } from "./api.js";
import { chart, charts, perRise, perSecond } from "./chart.js";
import { h } from "./dom.js";
import { byteRate, counted, duration, exact, microseconds, rate, short, size } from "./format.js";
import { address } from "./route.js";
import { badge, card, facts, heading, link, table, tile, tiles } from "./widgets.js";

const ONLY_LIVE = "Known only while a host runs";

/** @param {Overview} overview */
function health({ problems, host }) {
  const level = problems.some((problem) => problem.level === "error")
    ? "error"
    : problems.length > 0
      ? "warning"
      : "good";
  const titles = {
    good: "The store is healthy",
    warning: "The store needs attention",
    error: "The store has a fault",
  };
  return h(
    `section.health.${level}`,
    null,
    h("h2", null, titles[level]),
    level === "good" &&
      h(
        "p.note",
        null,
        host === "running"
          ? "Its host answers, and no alert applies."
          : "No alert applies to what its files show. Traffic and group members are known only while a host runs.",
      ),
    h(
      "ul",
      null,
      problems.map(({ message, queue }) =>
        h("li", null, queue !== undefined && ["Queue ", link("queue", queue), ": "], message),
      ),
    ),
  );
}

/** @param {Overview} overview */
function diskTile({ metrics, disk }) {
  const used = metrics.disk_bytes ?? 0;
  const limit = metrics.max_bytes || used + (disk?.free_bytes ?? 0);
  return tile("Disk", size(metrics.disk_bytes), [
    metrics.max_bytes
      ? `of a cap of ${size(limit)}`
      : `No cap${disk ? `; ${size(disk.free_bytes)} free` : ""}`,
    (!!metrics.max_bytes || !!disk) &&
      h("progress", { value: used, max: limit || 1, "aria-label": "Disk space in use" }),
  ]);
}

/** @param {Replica} replica */
function replicas(replica) {
  /** @param {Follower} follower */
  const stateOf = ({ connected, in_sync, caught_up }) =>
    !connected
      ? badge("Not connected", "error")
      : in_sync
        ? badge("In sync", "good")
        : caught_up
          ? badge("Caught up")
          : badge("Catching up", "warning");
  return card("Replicas", [
    facts([
      ["Role", [replica.role, " ", !replica.ready && badge("Not ready", "warning")]],
      ["Id", h("code", null, replica.id)],
      ["Epoch", exact(replica.epoch)],
      ["Committed update", exact(replica.committed_update)],
    ]),
    replica.followers.length > 0 &&
      table(
        [
          { title: "Follower", cell: ({ id }) => h("code", { title: id }, id.slice(0, 8)) },
          { title: "State", cell: stateOf },
          { title: "Updates behind", number: true, cell: ({ lag }) => exact(lag) },
          { title: "Time behind", number: true, cell: ({ lag_ms }) => duration(lag_ms) },
        ],
        replica.followers,
        ({ id }) => id,
      ),
  ]);
}

/** @type {View} */
export async function overviewView(_route, overview) {
  /** @type {Series} */
  const series = await get("history");
  const { metrics, replica } = overview;
  const ages = series.age_ms;
  const isLive = overview.host === "running";
  /** @param {number | undefined} count @param {string} noun */
  const listLink = (count, noun) => h("a", { href: address(`${noun}s`) }, counted(count ?? 0, noun));
  return [
    heading("Overview", {
      note: [
        listLink(metrics.topics, "topic"),
        " · ",
        listLink(metrics.groups, "group"),
        " · ",
        listLink(overview.queues, "queue"),
        !replica && " · no replicas",
        ` · libmq ${overview.version}`,
      ],
    }),
    health(overview),
    tiles(
      tile(
        "In",
        rate(metrics.produced_records_per_second),
        isLive ? byteRate(metrics.appended_bytes_per_second) : "Records",
      ),
      tile("Out", byteRate(metrics.read_bytes_per_second), isLive ? "To consumers" : ONLY_LIVE),
      tile("Records", short(metrics.records), `in ${size(metrics.bytes)}`),
      tile(
        "Median sync",
        microseconds(metrics.sync_p50_microseconds),
        isLive ? `99% within ${microseconds(metrics.sync_p99_microseconds)}` : ONLY_LIVE,
      ),
      diskTile(overview),
    ),
    charts(
      chart({
        title: "Records in",
        ages,
        format: rate,
        lines: [{ name: "In", values: perSecond(series, "produced_records") }],
      }),
      chart({
        title: "Bytes",
        ages,
        format: byteRate,
        binary: true,
        lines: [
          { name: "In", values: perSecond(series, "appended_bytes") },
          { name: "Out", values: perSecond(series, "read_bytes") },
        ],
      }),
      chart({
        title: "Mean time of a sync",
        ages,
        format: microseconds,
        lines: [{ name: "Mean", values: perRise(series.sync_microseconds, series.syncs) }],
      }),
      chart({
        title: "Disk",
        ages,
        format: size,
        binary: true,
        lines: [{ name: "Used", values: series.disk_bytes }],
      }),
      replica?.role === "leader" &&
        chart({
          title: "Updates that a follower lacks",
          ages,
          format: short,
          lines: [{ name: "Lag", values: series.follower_lag_updates }],
        }),
    ),
    replica && replicas(replica),
  ];
}
