// The frame around the pages, and the loop that keeps the open one current.
import { ApiError, get, sentence } from "./api.js";
import { shown } from "./bytes.js";
import { byId, fill, h } from "./dom.js";
import { groupView, groupsView } from "./groups.js";
import { overviewView } from "./overview.js";
import { queueView, queuesView } from "./queues.js";
import { recordView } from "./records.js";
import { address, currentRoute } from "./route.js";
import { topicView, topicsView } from "./topics.js";
import { badge, button, empty } from "./widgets.js";

// A page that is slow to answer is refreshed less often, so that it never costs the host much.
const MIN_PAUSE_MS = 2000;
const MAX_PAUSE_MS = 15000;
const PAUSE_FOR_EACH_MS = 50;

/**
 * Each page, and the section that it is in.
 * @type {Map<string, [View, string]>}
 */
const PAGES = new Map([
  ["", [overviewView, "Overview"]],
  ["topics", [topicsView, "Topics"]],
  ["topic", [topicView, "Topics"]],
  ["record", [recordView, "Topics"]],
  ["groups", [groupsView, "Groups"]],
  ["group", [groupView, "Groups"]],
  ["queues", [queuesView, "Queues"]],
  ["queue", [queueView, "Queues"]],
]);
/** @type {[View, string]} */
const NO_PAGE = [() => Promise.reject(new ApiError("there is no such page", 404)), ""];
const SECTIONS = [
  ["Overview", ""],
  ["Topics", "topics"],
  ["Groups", "groups"],
  ["Queues", "queues"],
];
const HOSTS = {
  running: "Host running",
  stopped: "No host running",
  silent: "Host not answering",
  unreachable: "Reading the files",
};

const main = byId("main");
/** @type {Overview | undefined} */
let overview;
let turn = 0;
let timer = 0;
/** @type {string | undefined} The address whose contents are on the screen. */
let drawn;
/** @type {string | undefined} That page and its subject, without its filters and tabs. */
let subject;
/** @type {Map<string, number>} How far the reader had scrolled on leaving each address. */
const scrolls = new Map();
/** @type {number | undefined} After Back or Forward, where to scroll once the page is drawn. */
let returnsTo;

/** A browser that blocks cookies also refuses its storage. */
function storage() {
  try {
    return localStorage;
  } catch {
    return undefined;
  }
}

function toggleTheme() {
  const root = document.documentElement;
  root.dataset.theme = getComputedStyle(root).colorScheme === "dark" ? "light" : "dark";
  storage()?.setItem("theme", root.dataset.theme);
}

/** A follower refuses every change, so it gets no buttons either. */
async function currentOverview() {
  /** @type {Overview} */
  const answer = await get("overview");
  return { ...answer, read_only: answer.read_only || answer.replica?.role === "follower" };
}

/** @param {string} section @param {string} [failure] why the figures on the screen are old */
function drawShell(section, failure) {
  const level = overview?.problems.some((problem) => problem.level === "error") ? "error" : "warning";
  fill(byId("shell"), [
    h("a.skip", { href: "#", onclick: () => (main.focus(), false) }, "Skip to the content"),
    h(
      "div.bar",
      null,
      h("a.brand", { href: address("") }, h("img", { src: "icon.svg", alt: "" }), "libmq"),
      h(
        "nav.sections",
        { "aria-label": "Sections" },
        SECTIONS.map(([title, page]) =>
          h("a", { href: address(page), "aria-current": title === section && "page" }, title),
        ),
      ),
      h(
        "div.state",
        null,
        overview && [
          h("span.store", { title: shown(overview.store) }, shown(overview.store).replace(/.*\/(?=.)/, "")),
          overview.read_only && badge(overview.replica?.role === "follower" ? "Follower" : "Read-only"),
          !failure && badge(HOSTS[overview.host], overview.host === "running" ? "good" : "plain"),
          !overview.healthy && h("a", { href: address("") }, badge("Needs attention", level)),
        ],
        h("button.theme", { onclick: toggleTheme, "aria-label": "Switch between light and dark" }, "◐"),
      ),
    ),
    failure && h("div.stale", { role: "alert" }, `${failure} These figures may be old. Trying again…`),
  ]);
}

/** @param {unknown} error */
function failurePage(error) {
  const isMissing = error instanceof ApiError && error.status === 404;
  return h(
    "section.card.failed",
    { role: "alert" },
    empty(isMissing ? "Not found" : "This page can't be shown", sentence(error)),
    h(
      "div.actions",
      null,
      button("Try again", draw),
      button("Go back", () => history.back()),
    ),
  );
}

/** Forms show the address, unless the reader came to it by typing in one. */
function settle() {
  const focused = document.activeElement;
  const isTyping = returnsTo === undefined && focused instanceof HTMLInputElement;
  for (const form of main.querySelectorAll("form")) {
    if (!(isTyping && form.contains(focused))) form.reset();
  }
  if (returnsTo !== undefined) scrollTo(0, returnsTo);
  returnsTo = undefined;
}

async function draw() {
  const [ownTurn, route, hash, began] = [++turn, currentRoute(), location.hash, performance.now()];
  const [view, section] = PAGES.get(route.page) ?? NO_PAGE;
  const name = section ? shown(route.query[route.page] ?? route.query.topic) : "";
  const isFirst = hash !== drawn;
  clearTimeout(timer);
  main.setAttribute("aria-busy", String(isFirst));
  if (subject !== `${route.page} ${name}`) {
    fill(main, h("div.loading", { role: "status" }, "Loading…"));
    if (subject !== undefined) main.focus();
    scrollTo(0, 0);
    document.title = [name, section, "libmq"].filter(Boolean).join(" · ");
    [subject, drawn] = [`${route.page} ${name}`, undefined];
    drawShell(section);
  }
  try {
    overview = await currentOverview();
    const content = await view(route, overview);
    if (ownTurn !== turn) return;
    fill(main, content);
    if (isFirst) settle();
    drawn = hash;
    drawShell(section);
  } catch (error) {
    if (ownTurn !== turn) return;
    const keepsPage = hash === drawn && !(error instanceof ApiError && error.status === 404);
    if (!keepsPage) fill(main, failurePage(error));
    drawn = keepsPage ? drawn : undefined;
    drawShell(section, keepsPage ? sentence(error) : undefined);
  }
  main.setAttribute("aria-busy", "false");
  const took = isFirst ? 0 : performance.now() - began;
  const pause = Math.min(Math.max(PAUSE_FOR_EACH_MS * took, MIN_PAUSE_MS), MAX_PAUSE_MS);
  timer = setTimeout(() => document.hidden || draw(), pause);
}

/**
 * Each entry of the history is marked when it is first shown, so a marked one came by Back or Forward.
 * @param {HashChangeEvent} event
 */
function navigate({ oldURL, newURL }) {
  scrolls.set(oldURL, scrollY);
  returnsTo = history.state ? (scrolls.get(newURL) ?? 0) : undefined;
  history.replaceState("shown", "");
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  draw();
}

document.documentElement.dataset.theme = storage()?.getItem("theme") ?? "";
history.scrollRestoration = "manual";
history.replaceState("shown", "");
addEventListener("hashchange", navigate);
addEventListener("refresh", draw);
document.addEventListener("visibilitychange", () => document.hidden || draw());
draw();
