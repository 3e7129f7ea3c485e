// The list of work queues, and one queue's counts, jobs and settings.
import { get } from "./api.js";
import { shown } from "./bytes.js";
import { chart, charts, perSecond } from "./chart.js";
import { changeButton } from "./dialogs.js";
import { h } from "./dom.js";
import { UNKNOWN, counted, duration, exact, rate, short } from "./format.js";
import { jobsCard } from "./jobs.js";
import { alterQueue, createQueue } from "./queue-form.js";
import { address } from "./route.js";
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
  tile,
  tiles,
} from "./widgets.js";

/** @type {View} */
export async function queuesView(route, overview) {
  const { filter, sort, skip } = route.query;
  /** @param {string} title @param {string} figure @param {boolean} minor */
  const count = (title, figure, minor) => ({
    title,
    sort: figure,
    number: true,
    minor,
    cell: (/** @type {Row} */ row) => exact(row[figure]),
  });
  const oldest = "oldest_ready_age_milliseconds";
  return [
    heading("Work queues", {
      actions: !overview.read_only && button("Create a queue", createQueue, "primary"),
    }),
    listing(
      route,
      await get("queues", { filter, sort, skip, limit: PAGE_ROWS }),
      [
        {
          title: "Name",
          sort: "",
          cell: (row) => [link("queue", row.name), !!row.paused && badge("Paused", "warning")],
        },
        { title: "Topic", minor: true, cell: (row) => link("topic", row.topic ?? "") },
        count("Ready", "ready_jobs", false),
        count("Running", "leased_jobs", true),
        count("Delayed", "delayed_jobs", true),
        {
          ...count("Dead", "dead_jobs", false),
          cell: (row) => (row.dead_jobs ? badge(exact(row.dead_jobs), "error") : exact(row.dead_jobs)),
        },
        {
          title: "Oldest",
          sort: oldest,
          number: true,
          cell: (row) => (row.ready_jobs ? duration(row[oldest]) : UNKNOWN),
        },
        {
          title: "Done",
          sort: "completed_jobs_per_second",
          number: true,
          minor: true,
          cell: (row) => rate(row.completed_jobs_per_second),
        },
      ],
      empty("No queues yet", "A queue hands a topic's records to workers as jobs, with retries."),
    ),
  ];
}

/** @param {Queue} queue */
function actionsOn(queue) {
  const subject = shown(queue.name);
  const query = { queue: queue.name };
  const toggle = changeButton(
    queue.paused
      ? { path: "queue/resume", query, verb: "Resume", subject, said: () => `Resumed ${subject}` }
      : { path: "queue/pause", query, verb: "Pause", subject, said: () => `Paused ${subject}` },
  );
  toggle.dataset.key = "toggle";
  return [
    toggle,
    button("Edit", () => alterQueue(queue)),
    changeButton(
      {
        path: "queue/purge",
        query,
        verb: "Purge",
        subject,
        said: ({ jobs }) => `Purged ${counted(jobs, "job")}`,
      },
      "danger",
    ),
    changeButton(
      {
        path: "queue/delete",
        query,
        verb: "Delete",
        subject,
        said: () => `Deleted ${subject}`,
        then: address("queues"),
      },
      "danger",
    ),
  ];
}

/** @param {Queue} queue */
function details(queue) {
  const { settings } = queue;
  return [
    card(
      "Settings",
      facts([
        [
          "Bindings",
          settings.catch_all
            ? "What no other queue takes"
            : h(
                "span.links",
                null,
                settings.bindings.map((each) => h("code", null, shown(each))),
              ),
        ],
        ["Attempts", settings.max_attempts < 0 ? "Unlimited" : exact(settings.max_attempts)],
        ["Lease", settings.lease_ms < 0 ? "Until the worker closes" : duration(settings.lease_ms)],
        [
          "Retry after",
          `${duration(settings.backoff_ms)}, doubling up to ${duration(settings.max_backoff_ms)}`,
        ],
        [
          "Dead jobs",
          settings.dead_letter_topic
            ? ["Move to ", link("topic", settings.dead_letter_topic)]
            : "Stay in the queue",
        ],
        [
          "An id is taken",
          settings.unique_ids ? "While its job is unfinished" : `For ${duration(settings.dedupe_ms)}`,
        ],
        ["Ordered by key", settings.ordered ? "Yes" : "No"],
      ]),
    ),
    card(
      "Since it was created",
      facts([
        ["Completed", exact(queue.completed)],
        ["Dead-lettered", exact(queue.dead_lettered)],
        ["Cancelled", exact(queue.cancelled)],
        ["Expired", exact(queue.expired)],
        ["Duplicates", exact(queue.duplicates)],
        ["Lost", exact(queue.lost)],
      ]),
    ),
  ];
}

/** @type {View} */
export async function queueView(route, overview) {
  /** @type {[Queue, Series]} */
  const [queue, series] = await Promise.all([
    get("queue", { queue: route.query.queue }),
    get("history", { queue: route.query.queue }),
  ]);
  const ages = series.age_ms;
  return [
    heading([shown(queue.name), queue.paused && badge("Paused", "warning")], {
      parent: ["Queues", address("queues")],
      note: ["Its jobs are the records of ", link("topic", queue.topic)],
      actions: !overview.read_only && actionsOn(queue),
    }),
    tiles(
      tile(
        "Ready",
        short(queue.ready),
        queue.ready > 0 && `The oldest for ${duration(queue.oldest_ready_ms)}`,
      ),
      tile("Running", short(queue.leased)),
      tile("Delayed", short(queue.delayed), "Scheduled, or to be retried"),
      tile(
        "Dead",
        short(queue.dead),
        queue.dead_lettered > 0 && `${exact(queue.dead_lettered)} dead-lettered so far`,
      ),
      tile("Done", rate(queue.metrics.completed_jobs_per_second)),
    ),
    charts(
      chart({
        title: "Waiting jobs",
        ages,
        format: short,
        lines: [
          { name: "Ready", values: series.ready_jobs },
          { name: "Delayed", values: series.delayed_jobs },
        ],
      }),
      chart({
        title: "Jobs done",
        ages,
        format: rate,
        lines: [{ name: "Done", values: perSecond(series, "completed_jobs") }],
      }),
    ),
    await jobsCard(route, queue, overview.read_only),
    details(queue),
  ];
}
