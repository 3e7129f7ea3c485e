// Creating and altering a topic, and sending a record to one.
import { bytesOf } from "./bytes.js";
import { checkbox, field, input, make, openForm, optionalNumber, select } from "./dialogs.js";
import { h } from "./dom.js";
import { address } from "./route.js";

/**
 * The settings that take one of a few words. The first is the default.
 * @type {{[name: string]: string[]}}
 */
const CHOICES = {
  durability: ["durable", "buffered", "memory"],
  partitioner: ["xxh3", "murmur2"],
  "cleanup.policy": ["delete", "compact", "compact,delete"],
  "compression.type": ["none", "gzip", "snappy", "lz4", "zstd"],
  "when.full": ["block", "reject", "drop-oldest"],
  "retention.committed": ["false", "true"],
  "message.timestamp.type": ["CreateTime", "LogAppendTime"],
};

/** @param {string} name @param {string} value */
function settingField(name, value) {
  const placeholder = name.endsWith(".ms") ? "such as 7d" : "such as 10GiB";
  return h(
    "div.half",
    null,
    field(name, name in CHOICES ? select(name, CHOICES[name], value) : input(name, { value, placeholder })),
  );
}

/**
 * The settings that the reader has changed.
 * @param {[string, string][]} before @param {{[name: string]: string}} values
 */
function changed(before, values) {
  return Object.fromEntries(
    before.flatMap(([name, value]) =>
      values[name].trim() && values[name] !== value ? [[name, values[name].trim()]] : [],
    ),
  );
}

export function createTopic() {
  /** @type {[string, string][]} */
  const settings = [
    "durability",
    "retention.ms",
    "retention.bytes",
    "cleanup.policy",
    "compression.type",
    "partitioner",
  ].map((name) => [name, CHOICES[name]?.[0] ?? ""]);
  return openForm(
    "Create a topic",
    [
      h("div.half", null, field("Name", input("name", { required: true }))),
      h("div.half", null, field("Partitions", input("partitions", { type: "number", min: 1, value: 1 }))),
      settings.map(([name, value]) => settingField(name, value)),
      h(
        "p.note",
        null,
        "With no retention, records stay until you remove them. More settings can be changed later.",
      ),
    ],
    "Create",
    (values) => {
      const topic = values.name.trim();
      return make({
        path: "topic/create",
        query: { topic },
        verb: "Create",
        subject: topic,
        body: { partitions: optionalNumber(values.partitions), settings: changed(settings, values) },
        said: () => `Created ${topic}`,
        then: address("topic", { topic }),
      });
    },
  );
}

/** @param {Topic} topic */
export function alterTopic(topic) {
  /** @type {[string, string][]} */
  const settings = topic.settings
    .filter(({ name }) => name !== "partitioner")
    .map(({ name, value }) => [name, value]);
  const count = topic.partition_count;
  return openForm(
    `Edit ${topic.name}`,
    [
      h(
        "div.half",
        null,
        field("Partitions", input("partitions", { type: "number", min: count, value: count })),
      ),
      settings.map(([name, value]) => settingField(name, value)),
      checkbox("force", "Add partitions even if the topic is compacted or has an ordered queue"),
    ],
    "Save",
    (values) =>
      make({
        path: "topic/alter",
        query: { topic: topic.name },
        verb: "Change",
        subject: topic.name,
        body: {
          partitions: Number(values.partitions) > count ? Number(values.partitions) : undefined,
          settings: changed(settings, values),
          force: "force" in values,
        },
        said: () => `Changed ${topic.name}`,
      }),
  );
}

/** @param {string} text */
function fromHex(text) {
  const digits = text.replace(/\s/g, "");
  if (!/^([0-9a-f]{2})*$/i.test(digits))
    throw new Error("hex takes two digits for each byte, as in 00 ff 7e");
  return bytesOf(Uint8Array.from(digits.match(/../g) ?? [], (pair) => parseInt(pair, 16)));
}

/** @param {string} text */
function headersOf(text) {
  return text
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => {
      const colon = line.indexOf(":");
      if (colon < 1) throw new Error(`a header is written as "name: value", unlike "${line}"`);
      return { name: line.slice(0, colon).trim(), value: line.slice(colon + 1).trim() };
    });
}

/** @param {Topic} topic */
export function sendRecord(topic) {
  const kinds = /** @type {[string, string][]} */ ([
    ["text", "Text"],
    ["hex", "Hex"],
    ["none", "No value (a tombstone)"],
  ]);
  return openForm(
    `Send a record to ${topic.name}`,
    [
      field("Value", h("textarea", { name: "value", rows: 6, spellcheck: "false" })),
      h("div.half", null, field("The value is", select("kind", kinds))),
      h(
        "div.half",
        null,
        field(
          "Partition",
          input("partition", {
            type: "number",
            min: 0,
            max: topic.partition_count - 1,
            placeholder: "By key",
          }),
        ),
      ),
      field("Key", input("key", { placeholder: "None" })),
      field(
        "Headers",
        h("textarea", { name: "headers", rows: 2, spellcheck: "false" }),
        "One on each line, as name: value",
      ),
    ],
    "Send",
    async (values) =>
      make({
        path: "topic/send",
        query: { topic: topic.name },
        verb: "Send",
        subject: "the record",
        body: {
          partition: optionalNumber(values.partition),
          key: values.key || null,
          headers: headersOf(values.headers),
          value: values.kind === "none" ? null : values.kind === "hex" ? fromHex(values.value) : values.value,
        },
        said: ({ partition, offset }) =>
          offset === null ? "Sent the record" : `Stored at offset ${offset} of partition ${partition}`,
      }),
  );
}
