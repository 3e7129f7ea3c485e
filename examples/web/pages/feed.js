// The records that a topic's page has loaded. It grows at one end by searching, and at the other by following.
import { get } from "./api.js";

const PAGE = 50;
/** Following keeps no more than this. */
const MAX_FOLLOWED = 500;
/** A search goes on by itself for this many of the server's steps. */
const MAX_STEPS = 10;

export class Feed {
  /** @type {StoredRecord[]} */
  records = [];
  /** @type {Set<string>} */
  damage = new Set();
  examined = 0;
  hasMore = true;
  /** How many new records are held back, since the reader is busy with older ones. */
  waiting = 0;
  /** @type {number[]} Where each partition's part of the list starts, and where it goes on. */
  #top = [];
  /** @type {number[]} */
  #next = [];
  #firstPartition = 0;
  /** @type {Promise<unknown>} Loads take turns, since each starts where the last ended. */
  #last = Promise.resolve();

  /** @param {Query} query for api/records */
  constructor(query) {
    this.query = query;
    this.goesBack = query.order !== "oldest";
  }

  get hasBegun() {
    return this.#next.length > 0;
  }

  /** @param {() => Promise<void>} load */
  #inTurn(load) {
    return (this.#last = this.#last.then(load, load));
  }

  /** @param {Query} place @returns {Promise<RecordPage>} */
  async #fetch(place) {
    const partitions = `${this.#firstPartition}-${this.#firstPartition + this.#next.length - 1}`;
    /** @type {RecordPage} */
    const page = await get("records", {
      ...this.query,
      limit: PAGE,
      ...(this.hasBegun && { partitions, ...place }),
    });
    for (const message of page.damage) this.damage.add(message);
    return page;
  }

  /** Adds a page to the end of the list, or as much as a few steps of searching find. */
  extend() {
    return this.#inTurn(async () => {
      const wanted = this.records.length + PAGE;
      for (
        let step = 0;
        step < MAX_STEPS && (step === 0 || this.hasMore) && this.records.length < wanted;
        step++
      ) {
        const page = await this.#fetch({ from: this.#next.join(), time: null });
        if (!this.hasBegun) [this.#top, this.#firstPartition] = [page.from, page.first_partition];
        this.records.push(...page.records);
        this.examined += page.examined;
        [this.#next, this.hasMore] = [page.next, page.more];
      }
    });
  }

  /**
   * Takes the records that have arrived since.
   * @param {boolean} mayMove whether they may go on top
   */
  async follow(mayMove) {
    if (this.goesBack) await this.#inTurn(() => this.#followAtTop(mayMove));
    else if (this.hasMore) return;
    else if (this.records.length < MAX_FOLLOWED) await this.extend();
    else await this.#inTurn(() => this.#lookForMore());
  }

  /** A long list grows only when the reader asks. */
  async #lookForMore() {
    const page = await this.#fetch({ from: this.#next.join(), time: null, limit: 1 });
    this.hasMore = page.records.length > 0 || page.more;
  }

  /** @param {boolean} mayMove */
  async #followAtTop(mayMove) {
    const page = await this.#fetch({ from: null, time: null, until: this.#top.join() });
    this.waiting = mayMove ? 0 : page.records.length;
    if (!mayMove) return;
    this.#top = page.from;

    // More came than one page holds, and a list must have no gap.
    if (page.more) [this.records, this.#next, this.hasMore, this.examined] = [[], page.next, true, 0];
    this.examined += page.examined;
    this.records.unshift(...page.records);
    for (const { partition, offset } of page.records.length > 0 ? this.records.splice(MAX_FOLLOWED) : []) {
      const lane = partition - this.#firstPartition;
      [this.#next[lane], this.hasMore] = [Math.max(this.#next[lane], offset + 1), true];
    }
  }
}
