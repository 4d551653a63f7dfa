/* What is being looked at. All of it is in the URL's fragment, so a link shows the same. */

/**
 * @typedef {"view" | "target" | "last" | "from" | "to" | "baseFrom" | "baseTo" | "source" | "threads"
 *   | "idle" | "change" | "search" | "zoom" | "scope" | "span" | "sort" | "call" | "thread"
 *   | "callers" | "by" | "pick" | "rows"} StateKey
 * @typedef {Partial<Record<StateKey, string>>} State
 */

/** @type {State} */
let state = {};

function readState() {
  state = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (state.view === "samples") state = { source: "samples", ...state, view: undefined };
}

/** A key that is undefined goes. @param {State} changes */
function linkTo(changes) {
  const entries = Object.entries({ ...state, ...changes }).filter(
    ([, value]) => value !== undefined,
  );
  return `#${new URLSearchParams(entries)}`;
}

/** Typing replaces the last step of the browser's history. @param {State} changes */
function go(changes, isTyping = false) {
  history[isTyping ? "replaceState" : "pushState"](null, "", linkTo(changes));
  readState();
  update();
}

function hasRange() {
  return Boolean(state.last || state.from);
}

/** In milliseconds. @param {number} from @param {number} to */
function goToRange(from, to) {
  go({ last: undefined, from: new Date(from).toISOString(), to: new Date(to).toISOString() });
}

function viewName() {
  return ["slow", "now", "hosts"].find((name) => name === state.view) ?? "profile";
}

/** Whether the view takes no range. */
function isOfThePresent() {
  return viewName() === "now" || viewName() === "hosts";
}

function searchText() {
  return state.search?.trim() ?? "";
}

/** How many rows a table shows. */
function rowLimit() {
  return Math.max(Math.floor(Number(state.rows)) || 0, 300);
}

/** What belongs to one process, and is left behind on the way to another. */
const ANEW = {
  zoom: undefined,
  scope: undefined,
  span: undefined,
  pick: undefined,
  call: undefined,
  thread: undefined,
  rows: undefined,
};

const NO_RANGE = { last: undefined, from: undefined, to: undefined };

/** What outlasts the page: the token and the theme. A file in a sandbox has no such place. @param {string} key @param {string | null} [value] */
function stored(key, value) {
  try {
    if (value === null) localStorage.removeItem(key);
    else if (value) localStorage.setItem(key, value);
    return localStorage.getItem(key);
  } catch {
    return null;
  }
}
