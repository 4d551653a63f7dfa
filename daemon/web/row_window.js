/* A long table has elements only for its rows in sight and some around them, and empty room for
 * the rest. So a refresh costs the same however many there are. */

const SPARE_ROWS = 30;
const PLAIN_ROW_PX = 26;

/** By the table's id: the first row that has elements, and the room for one that has none.
 * @type {Map<string, { first: number, rowPx: number }>} */
const rowWindows = new Map();

/** The place in the list of the first row in sight, and that row if it has elements. @param {HTMLElement} scroller @param {number} first @param {number} rowPx */
function rowInSight(scroller, first, rowPx) {
  const lines = [...scroller.querySelectorAll("tbody tr")];
  const { top } = scroller.getBoundingClientRect();
  /** @type {(line: Element) => number} */
  const below = (line) => line.getBoundingClientRect().bottom - top;
  const at = lines.findIndex((line) => below(line) > 0);
  if (at > 0) return { place: first + at, line: lines[at] };
  if (at === 0) return { place: Math.min(Math.floor(scroller.scrollTop / rowPx), first) };
  return { place: first + lines.length + Math.floor(-below(lines[lines.length - 1]) / rowPx) };
}

/**
 * @template Row
 * @param {string} id @param {Row[]} rows @param {() => HTMLElement} makeHead
 * @param {(row: Row) => HTMLElement} makeLine
 */
function scrollingTable(id, rows, makeHead, makeLine) {
  const size = Math.min(Math.ceil(innerHeight / PLAIN_ROW_PX) + 2 * SPARE_ROWS, rows.length);
  /** @type {(first: number) => number} */
  const clamp = (first) => Math.max(Math.min(first, rows.length - size), 0);
  const kept = rowWindows.get(id) ?? { first: 0, rowPx: PLAIN_ROW_PX };
  let [first, rowPx] = [clamp(kept.first), kept.rowPx];
  const content = () => {
    const lines = rows.slice(first, first + size).map(makeLine);
    lines.forEach((line, i) => line.setAttribute("aria-rowindex", String(first + i + 2)));
    const room = make(
      "div",
      {},
      make("table", { "aria-rowcount": rows.length + 1 }, makeHead(), make("tbody", {}, ...lines)),
    );
    room.style.paddingBlock = `${first * rowPx}px ${(rows.length - first - size) * rowPx}px`;
    rowWindows.set(id, { first, rowPx });
    return room;
  };
  /** @param {Event} event */
  const follow = (event) => {
    const scroller = /** @type {HTMLElement} */ (event.currentTarget);
    const { place, line } = rowInSight(scroller, first, rowPx);
    const wanted = clamp(place - SPARE_ROWS);
    const isAtAnEnd = wanted === 0 || wanted === rows.length - size;
    if (Math.abs(wanted - first) < (isAtAnEnd ? 1 : SPARE_ROWS / 2)) return;
    const top = line?.getBoundingClientRect().top;
    if (!first && line)
      rowPx = (scroller.querySelector("tbody")?.offsetHeight ?? 0) / size || rowPx;
    first = wanted;
    patchChildren(scroller, [content()]);
    /* Rows differ in height, so the room for them is never quite right. */
    if (line?.isConnected) scroller.scrollTop += line.getBoundingClientRect().top - (top ?? 0);
  };
  const scroller = make("div", { class: "scroll" }, content());
  if (size < rows.length) scroller.onscroll = follow;
  return scroller;
}

/** A table that was hidden or made anew is at its start, and no event has told of that. */
function followScrolling() {
  for (const scroller of document.querySelectorAll(".scroll"))
    if (scroller.checkVisibility()) scroller.dispatchEvent(new Event("scroll"));
}
