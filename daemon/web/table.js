/* Tables, each of which says how much of its list it shows. */

/**
 * @template Row
 * @typedef {{ title: string, cell: (row: Row) => Child | Child[], style?: string, sort?: string,
 *   part?: (row: Row) => number }} Column
 */

/**
 * `matching` is how many pass the search, and `all` how many there are.
 * @param {number} shown @param {{ noun: string, matching: number, all?: number }} counts
 */
function countLine(shown, { noun, matching, all }) {
  const among = all === undefined ? "" : `, among ${showCount(all)}`;
  const text = `${showCount(shown)} of ${counted(matching, noun)}${searchText() ? ` with “${showName(searchText())}”${among}` : ""}`;
  const more = () => go({ rows: String(4 * rowLimit()) }, true);
  return make(
    "p",
    { class: "note count" },
    text,
    shown < matching && textButton("more", "Show more", more, "small"),
  );
}

/**
 * A row that can be picked has a button in it, for the keyboard. With a `noun`, the table is cut
 * and counted; `omitted` rows have not been loaded.
 * @template Row
 * @param {string} id @param {(Column<Row> | false)[]} given @param {Row[]} rows
 * @param {{ sort?: string, key?: (row: Row) => string, pick?: (row: Row) => void,
 *   style?: (row: Row) => string, noun?: string, omitted?: number, all?: number }} [options]
 */
function table(id, given, rows, options = {}) {
  const columns = given.filter((column) => column !== false);
  /** @type {(column: Column<Row>) => HTMLElement} */
  const makeTitle = ({ title, style, sort }) => {
    const order = sort && sort === options.sort && (sort === "name" ? "ascending" : "descending");
    const text = sort ? textButton(`sort ${sort}`, title, () => go({ sort })) : title;
    return make(
      "th",
      { class: style?.replace(/name|share|prose/, ""), scope: "col", "aria-sort": order },
      text,
    );
  };
  const makeHead = () => make("thead", {}, make("tr", {}, ...columns.map(makeTitle)));
  /** @type {(row: Row) => HTMLElement} */
  const makeLine = (row) => {
    const line = make("tr", {
      class: `${options.pick ? "pick" : ""} ${options.style?.(row) ?? ""}`,
      "data-key": options.key?.(row),
    });
    for (const column of columns) {
      const parts = [column.cell(row)].flat();
      const content = column.style?.includes("name") ? [make("div", {}, ...parts)] : parts;
      const cell = line.appendChild(make("td", { class: column.style }, ...content));
      if (column.part) cell.style.setProperty("--part", `${100 * (column.part(row) || 0)}%`);
    }
    if (options.pick)
      line.onclick = (event) => {
        noteSelection();
        if (event.detail && isSelected(/** @type {Node} */ (event.currentTarget))) return;
        forgetPanels();
        options.pick?.(row);
      };
    return line;
  };
  const shown = rows.slice(0, options.noun ? rowLimit() : Infinity);
  const { noun, omitted = 0, all } = options;
  return make(
    "div",
    { "data-key": "table" },
    scrollingTable(id, shown, makeHead, makeLine),
    noun && countLine(shown.length, { noun, matching: rows.length + omitted, all }),
  );
}

/** @param {string} name */
function nameButton(name) {
  return textButton("name", name.length > 12 ? nameLabel(name) : showName(name));
}

/** @param {string | false | undefined} text */
function badge(text, tone = "") {
  return text ? make("span", { class: `badge ${tone}` }, text) : null;
}

/** @param {string | undefined} kind */
function kindBadge(kind) {
  return badge((kind === "idle" || kind === "span") && kind);
}

/** The head of a panel. Closing it gives the focus to the row that opened it. @param {string} name @param {State} closed @param {Child} [link] */
function panelHead(name, closed, link) {
  const close = () => {
    const row = document.querySelector("#view-profile section:not([hidden]) tr.chosen button");
    (row instanceof HTMLElement ? row : byId("search")).focus();
    go(closed);
  };
  return make(
    "div",
    { class: "bar" },
    make("h2", {}, showName(name)),
    link,
    textButton("close", "Close", close, "push"),
  );
}
