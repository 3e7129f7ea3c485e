// The answers of the API, for the type checker. mqctl-web(1) describes them.

/** Text, or bytes that are not text. */
type Bytes = string | { base64: string };
type Figures = { [name: string]: number | undefined };
type Row = Figures & { name: Bytes; topic?: string };
type Child = Node | string | number | false | null | undefined | Child[];
type Query = { [name: string]: Bytes | number | null | undefined };

interface Problem {
  level: "error" | "warning";
  message: string;
  queue?: Bytes;
}
interface Follower {
  id: string;
  connected: boolean;
  in_sync: boolean;
  caught_up: boolean;
  lag: number;
  lag_ms: number | null;
}
interface Replica {
  role: string;
  ready: boolean;
  id: string;
  epoch: number;
  committed_update: number;
  followers: Follower[];
}
interface Overview {
  store: Bytes;
  version: string;
  read_only: boolean;
  host: "running" | "stopped" | "silent" | "unreachable";
  healthy: boolean;
  problems: Problem[];
  metrics: Figures;
  queues: number;
  disk: { bytes: number; free_bytes: number } | null;
  replica: Replica | null;
}
interface Series {
  age_ms: number[];
  [figure: string]: (number | null)[];
}
interface List {
  total: number;
  items: Row[];
}

interface Setting {
  name: string;
  value: string;
  default: boolean;
  needs: string | null;
}
interface Partition {
  partition: number;
  start_offset: number;
  end_offset: number;
  stable_offset: number;
  records: number;
  bytes: number;
  segments: number;
  problem: string | null;
}
interface Topic {
  name: string;
  id: string;
  partition_count: number;
  in_memory: boolean;
  notes: Bytes | null;
  settings: Setting[];
  metrics: Figures;
  partitions: Partition[];
}
interface StoredRecord {
  partition: number;
  offset: number;
  timestamp: number;
  key: Bytes | null;
  value: Bytes | null;
  headers: { name: Bytes; value: Bytes | null }[];
  value_bytes?: number;
  cut?: boolean;
}
interface RecordPage {
  first_partition: number;
  records: StoredRecord[];
  from: number[];
  next: number[];
  more: boolean;
  examined: number;
  damage: string[];
}

interface Member {
  id: number;
  name: Bytes | null;
  topics: string[];
  partitions: number;
}
interface Place {
  topic: string;
  partition: number;
  committed: number | null;
  end_offset: number;
  lag: number;
  lag_bytes: number | null;
  lag_ms: number | null;
  metadata: Bytes | null;
  member_id: number | null;
  member: Bytes | null;
}
interface Group {
  name: Bytes;
  lag: number;
  lag_ms: number;
  topics: string[];
  member_count: number;
  members: Member[];
  partition_count: number;
  partitions: Place[];
}

interface QueueSettings {
  bindings: Bytes[];
  dead_letter_topic: string;
  max_attempts: number;
  lease_ms: number;
  backoff_ms: number;
  max_backoff_ms: number;
  dedupe_ms: number;
  ordered: boolean;
  unique_ids: boolean;
  catch_all: boolean;
}
interface Queue {
  name: Bytes;
  topic: string;
  paused: boolean;
  ready: number;
  leased: number;
  delayed: number;
  dead: number;
  oldest_ready_ms: number;
  completed: number;
  dead_lettered: number;
  cancelled: number;
  expired: number;
  duplicates: number;
  lost: number;
  settings: QueueSettings;
  metrics: Figures;
}
interface Job {
  state: string;
  partition: number;
  attempts: number;
  priority: number;
  id: Bytes | null;
  due: number | null;
  since: number | null;
  cause: string | null;
  reason: Bytes | null;
  record: StoredRecord;
}

/** An address within the pages: #/PAGE?NAME=VALUE&... */
interface Route {
  page: string;
  query: { [name: string]: Bytes | undefined };
}

/** Asks for a page's data, and returns its elements. It runs again for each refresh. */
type View = (route: Route, overview: Overview) => Promise<Child>;

/** `verb` and `subject` make a question, `said` tells the outcome, and `then` is an address to go to. */
interface Change {
  path: string;
  query: Query;
  body?: object;
  verb: string;
  subject: string;
  said: (answer: any) => string;
  then?: string;
}
