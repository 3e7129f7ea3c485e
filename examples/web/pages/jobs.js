// A queue's jobs in one state, with the reasons why they failed.
import { get } from "./api.js";
import { shown } from "./bytes.js";
import { changeButton } from "./dialogs.js";
import { h } from "./dom.js";
import { counted, exact, relative } from "./format.js";
import { expandable, glimpse, payload } from "./payload.js";
import { address } from "./route.js";
import { badge, empty, filterBox, link, tabs } from "./widgets.js";

const LIMIT = 50;
/** @type {["ready" | "leased" | "delayed" | "dead", string][]} */
const STATES = [
  ["ready", "Ready"],
  ["leased", "Running"],
  ["delayed", "Delayed"],
  ["dead", "Dead"],
];

/** @type {{id: string, jobs: Job[]} | undefined} */
let listed;

/**
 * Returns the queue's latest dead letters as jobs.
 * @param {Queue} queue @returns {Promise<Job[]>}
 */
async function deadLetters(queue) {
  const topic = queue.settings.dead_letter_topic;
  if (!topic || queue.dead_lettered === 0) return [];
  /** @type {RecordPage} */
  const page = await get("records", { topic, text: queue.name, limit: LIMIT }).catch(() => ({ records: [] }));
  return page.records.flatMap((record) => {
    /** @param {string} name */
    const header = (name) => record.headers.find((each) => each.name === `libmq.${name}`)?.value ?? null;
    return shown(header("dead.queue")) !== shown(queue.name)
      ? []
      : [
          {
            state: "moved",
            partition: record.partition,
            attempts: Number(header("dead.attempts")),
            priority: 0,
            id: header("id"),
            due: null,
            since: record.timestamp,
            cause: shown(header("dead.cause")),
            reason: header("dead.reason"),
            record,
          },
        ];
  });
}

/** @param {Queue} queue @param {Job} job */
function actionsOn(queue, job) {
  const { record, state } = job;
  /** @param {string} name */
  const original = (name) => Number(record.headers.find((each) => each.name === `libmq.dead.${name}`)?.value);
  const isLetter = state === "moved" || state === "dead-lettered";
  const place =
    state === "moved"
      ? { partition: original("partition"), offset: original("offset") }
      : isLetter
        ? { id: job.id }
        : { partition: record.partition, offset: record.offset };
  const change = {
    query: { queue: queue.name },
    body: { ...place, force: state === "leased" },
    subject: "this job",
  };
  return h(
    "div.actions",
    null,
    state !== "ready" &&
      state !== "leased" &&
      changeButton({ ...change, path: "job/retry", verb: "Retry now", said: () => "The job is ready" }),
    changeButton({ ...change, path: "job/cancel", verb: "Remove", said: () => "Removed the job" }, "danger"),
  );
}

/** @param {Queue} queue @param {Job} job @param {boolean} isReadOnly */
function jobLine(queue, job, isReadOnly) {
  const { record, state, attempts, cause, reason } = job;
  const isLetter = state === "moved" || state === "dead-lettered";
  const label =
    state === "delayed" && attempts > 0
      ? badge("Retrying", "warning")
      : state === "dead"
        ? badge("Dead", "error")
        : isLetter
          ? badge("Dead letter", "error")
          : badge(STATES.find(([name]) => name === state)?.[1] ?? state);
  const why = [cause, shown(reason)].filter(Boolean).join(": ");
  return expandable(
    `${state} ${attempts} ${record.partition}:${record.offset}`,
    [
      h("span.place", null, label),
      h(
        "span.when",
        null,
        [
          attempts > 0 && counted(attempts, "attempt"),
          (job.due ?? job.since) && relative(job.due ?? job.since),
        ]
          .filter(Boolean)
          .join(", "),
      ),
      h("code.key", null, job.id === null ? `${record.partition} / ${record.offset}` : shown(job.id)),
      h("span.glimpse", null, why ? h("span.reason", null, why) : h("code", null, glimpse(record.value))),
    ],
    () => [
      h("div.verdict", null, h("p.reason", null, why), !isReadOnly && actionsOn(queue, job)),
      payload(isLetter ? queue.settings.dead_letter_topic : queue.topic, record),
    ],
  );
}

/** @param {Queue} queue */
function actionsOnDead(queue) {
  const change = { query: { queue: queue.name }, subject: "the dead jobs" };
  return [
    changeButton({
      ...change,
      path: "queue/redrive",
      verb: "Redrive",
      said: ({ jobs }) => `Made ${counted(jobs, "job")} ready`,
    }),
    queue.dead > 0 &&
      changeButton(
        {
          ...change,
          path: "queue/discard",
          verb: "Discard",
          said: ({ jobs }) => `Deleted ${counted(jobs, "job")}`,
        },
        "danger",
      ),
  ];
}

/**
 * A job that the reader has opened stays in the list until it is closed or changed.
 * @param {string} id @param {Job[]} jobs
 */
function steadied(id, jobs) {
  const isReading = listed?.id === id && !!document.querySelector(".entries [open]");
  return (listed = isReading && listed ? listed : { id, jobs }).jobs;
}
addEventListener("refresh", () => {
  listed = undefined;
});

/** @param {Route} route @param {Queue} queue @param {boolean} isReadOnly */
export async function jobsCard(route, queue, isReadOnly) {
  const { id } = route.query;
  const [state, title] = STATES.find(([name]) => name === route.query.state) ?? STATES[0];
  /** @type {{jobs: Job[]}} */
  const found = await get("jobs", { queue: queue.name, state, id, limit: LIMIT });
  const letters = state === "dead" && !id ? await deadLetters(queue) : [];
  const jobs = steadied(location.hash, [...found.jobs, ...letters]);
  return h(
    "section.card",
    { "data-key": "jobs" },
    h(
      "div.card-head",
      null,
      tabs(
        STATES.map(([name, text]) => [
          text,
          address("queue", { queue: queue.name, state: name }),
          h("span.note", null, ` ${exact(queue[name])}`),
        ]),
        id ? "" : title,
      ),
      h(
        "div.actions",
        null,
        filterBox(route, "id", "Find a job by id"),
        state === "dead" && !id && !isReadOnly && jobs.length > 0 && actionsOnDead(queue),
      ),
    ),
    jobs.length === 0
      ? id
        ? empty("No such job", "No unfinished job has this id.")
        : empty(`No ${title.toLowerCase()} jobs`, "Any that come will appear here.")
      : h(
          "div.entries",
          null,
          jobs.map((job) => jobLine(queue, job, isReadOnly)),
        ),
    !id &&
      queue[state] > LIMIT &&
      h("p.pager.note", null, `The first ${LIMIT} of ${exact(queue[state])} are shown.`),
    letters.length > 0 &&
      h(
        "p.pager.note",
        null,
        h(
          "span",
          null,
          "Dead letters stay in ",
          link("topic", queue.settings.dead_letter_topic),
          " even after a retry. These are the latest.",
        ),
      ),
  );
}
