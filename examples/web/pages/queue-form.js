// Creating and altering a queue.
import { shown } from "./bytes.js";
import { checkbox, field, input, make, openForm, select } from "./dialogs.js";
import { h } from "./dom.js";
import { address } from "./route.js";

const UNLIMITED = -1;
/** @type {[string, string][]} */
const UNITS = [
  ["1", "ms"],
  ["1000", "seconds"],
  ["60000", "minutes"],
  ["3600000", "hours"],
  ["86400000", "days"],
];
const TIMES = /** @type {const} */ ([
  ["lease_ms", "Lease"],
  ["dedupe_ms", "Remember ids for"],
  ["backoff_ms", "First retry after"],
  ["max_backoff_ms", "Longest wait to retry"],
]);
/** @type {QueueSettings} */
const DEFAULTS = {
  bindings: [],
  dead_letter_topic: "",
  max_attempts: 5,
  lease_ms: UNLIMITED,
  backoff_ms: 1000,
  max_backoff_ms: 900000,
  dedupe_ms: 300000,
  ordered: false,
  unique_ids: false,
  catch_all: false,
};

/** @param {string} name @param {string} label @param {number} ms */
function timeField(name, label, ms) {
  const unit = ms < 0 ? "1000" : (UNITS.filter(([size]) => ms % Number(size) === 0).pop()?.[0] ?? "1");
  const mayBeUnlimited = name === "lease_ms";
  return h(
    "div.half",
    null,
    field(
      label,
      h(
        "span.pair",
        null,
        input(name, {
          type: "number",
          min: 0.001,
          step: "any",
          value: ms < 0 ? "" : ms / Number(unit),
          required: !mayBeUnlimited,
          placeholder: mayBeUnlimited && "Unlimited",
        }),
        select(`${name}.unit`, UNITS, unit, { "aria-label": `${label}: unit` }),
      ),
    ),
  );
}

/** @param {QueueSettings} settings */
const bindingsText = (settings) => settings.bindings.map(shown).join("\n");

/** @param {QueueSettings} settings */
function settingFields(settings) {
  const attempts = settings.max_attempts < 0 ? "" : settings.max_attempts;
  return [
    h(
      "div.half",
      null,
      field(
        "Attempts",
        input("max_attempts", { type: "number", min: 1, value: attempts, placeholder: "Unlimited" }),
      ),
    ),
    h(
      "div.half",
      null,
      field(
        "Dead-letter topic",
        input("dead_letter_topic", { value: settings.dead_letter_topic, placeholder: "None" }),
      ),
    ),
    TIMES.map(([name, label]) => timeField(name, label, settings[name])),
    field(
      "Bindings",
      h("textarea", { name: "bindings", rows: 2, placeholder: "#" }, bindingsText(settings)),
      "Routing-key patterns, one on each line. * is one word, and # is any number.",
    ),
  ];
}

/**
 * The settings that the reader has changed.
 * @param {QueueSettings} before @param {{[name: string]: string}} values
 */
function changed(before, values) {
  const bindings = values.bindings
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
  /** @type {[keyof QueueSettings, string | number][]} */
  const typed = [
    ["max_attempts", Number(values.max_attempts) || UNLIMITED],
    ["dead_letter_topic", values.dead_letter_topic.trim()],
  ];
  for (const [name] of TIMES) {
    const ms = Math.round(Number(values[name]) * Number(values[`${name}.unit`]));
    typed.push([name, values[name] ? Math.max(ms, 1) : UNLIMITED]);
  }
  return {
    ...Object.fromEntries(typed.filter(([name, value]) => value !== before[name])),
    ...(values.bindings !== bindingsText(before) && { bindings: bindings.length > 0 ? bindings : ["#"] }),
  };
}

export function createQueue() {
  return openForm(
    "Create a queue",
    [
      h("div.half", null, field("Name", input("name", { required: true }))),
      h("div.half", null, field("Topic", input("topic", { required: true }))),
      settingFields(DEFAULTS),
      checkbox("ordered", "Run the jobs of each key one at a time, in order"),
      checkbox("unique_ids", "Skip a job if an unfinished one has its id"),
      checkbox("start_at_end", "Skip the records that the topic has already"),
    ],
    "Create",
    (values) => {
      const queue = values.name.trim();
      return make({
        path: "queue/create",
        query: { queue },
        verb: "Create",
        subject: queue,
        body: {
          ...changed(DEFAULTS, values),
          topic: values.topic.trim(),
          ordered: "ordered" in values,
          unique_ids: "unique_ids" in values,
          start_at_end: "start_at_end" in values,
        },
        said: () => `Created ${queue}`,
        then: address("queue", { queue }),
      });
    },
  );
}

/** @param {Queue} queue */
export function alterQueue(queue) {
  const subject = shown(queue.name);
  return openForm(`Edit ${subject}`, settingFields(queue.settings), "Save", (values) =>
    make({
      path: "queue/alter",
      query: { queue: queue.name },
      verb: "Change",
      subject,
      body: changed(queue.settings, values),
      said: () => `Changed ${subject}`,
    }),
  );
}
