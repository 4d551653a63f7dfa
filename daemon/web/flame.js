/* The flame graph: a canvas that draws only what is wide enough. */

const ROW_PX = 21;
const LEAST_MATCH_PX = 2;

class Flame {
  constructor() {
    this.canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("flame"));
    this.tree = new FlameTree([], []);
    /** By name. @type {Map<string, Change> | null} */
    this.changes = null;
    /** @type {(change: Change) => string} */
    this.showChange = () => "";
    /** By name. @type {boolean[] | null} */
    this.matches = null;
    /** The zoom that has been scrolled to. @type {string | undefined} */
    this.shownZoom = undefined;
    /** And the search. */
    this.shownSearch = "";
    /** Of the chosen source; none for samples. @type {Scope[]} */
    this.scopes = [];
    this.unit = "ns";
    this.zoom = 0;
    this.cursor = -1;
    /** @type {{ path: number, x: number, width: number }[]} */
    this.boxes = [];
    /** Runs of paths that are each too narrow to draw. @type {{ depth: number, x: number, width: number }[]} */
    this.slivers = [];
    this.canvas.addEventListener("pointermove", (event) => this.point(this.pathAt(event)));
    this.canvas.addEventListener("pointerleave", () => this.point(-1));
    this.canvas.addEventListener("click", (event) => this.zoomTo(this.pathAt(event)));
    this.canvas.addEventListener("keydown", (event) => this.press(event));
    this.canvas.addEventListener("focus", () => this.point(Math.max(this.cursor, this.zoom)));
  }

  /** @param {FlameTree} tree @param {string} unit @param {Scope[]} scopes @param {Diff} [diff] */
  show(tree, unit, scopes, diff) {
    if (tree !== this.tree && this.cursor > 0)
      this.cursor = tree.find(this.tree.spell(this.cursor));
    this.tree = tree;
    this.unit = unit;
    this.scopes = scopes;
    this.changes = diff ? changesByName(diff) : null;
    this.showChange = (change) => (diff ? changeInWords(diff, change) : "");
    this.matches = searchText() ? tree.names.map((name) => isFound(name)) : null;
    this.zoom = tree.find(state.zoom?.split("\x1f") ?? []);
    const matches = this.matches ? tree.outermost((name) => isFound(name)) : [];
    const matched = matches.reduce((sum, path) => sum + tree.total[path], 0);
    const mark = matches.some((path) => tree.error[path]) ? "~" : "";
    fill("matches", this.matches && `${mark}${showShare(matched, tree.total[0])} matches`);
    if (!this.zoom && document.activeElement === byId("unzoom")) this.canvas.focus();
    byId("unzoom").hidden = !this.zoom;
    const inZoom = matches.filter((path) => path >= this.zoom && path < tree.end[this.zoom]);
    this.layOut(inZoom);
    this.paint();
    if (this.shownZoom !== state.zoom)
      byId("flame-box").scrollTop = (tree.depth[this.zoom] - 3) * ROW_PX;
    this.shownZoom = this.zoom ? state.zoom : undefined;
    if (this.shownSearch !== searchText() && inZoom.length)
      this.scrollTo(
        inZoom.reduce((a, b) => (tree.total[b] > tree.total[a] ? b : a)),
        2,
      );
    this.shownSearch = searchText();
  }

  /** As little as it takes to show the path, and some rows around it. @param {number} path */
  scrollTo(path, rows = 0) {
    const box = byId("flame-box");
    const [top, bottom] = [-rows, rows + 1].map((row) => (this.tree.depth[path] + row) * ROW_PX);
    box.scrollTop = Math.min(Math.max(box.scrollTop, bottom - box.clientHeight), top);
  }

  /** @param {number[]} matches Each gets a box that can be seen, however small it is. */
  layOut(matches) {
    const { tree, zoom } = this;
    const width = this.canvas.clientWidth;
    const scale = width / tree.total[zoom];
    this.boxes = [];
    this.slivers = [];
    for (let path = zoom; path; )
      this.boxes.push({ path: (path = tree.parent[path]), x: 0, width });
    for (let path = zoom; path < tree.end[zoom]; ) {
      const box = {
        path,
        x: (tree.start[path] - tree.start[zoom]) * scale,
        width: tree.total[path] * scale,
      };
      const run = this.slivers.at(-1);
      if (box.width >= 0.25) this.boxes.push(box);
      else if (run?.depth === tree.depth[path] && box.x - run.x - run.width < 0.01)
        run.width += box.width;
      else this.slivers.push({ ...box, depth: tree.depth[path] });
      path = box.width >= 0.25 ? path + 1 : tree.end[path];
    }
    const taken = new Set();
    for (const path of matches.filter((at) => tree.total[at] * scale < LEAST_MATCH_PX)) {
      const x = Math.floor(
        Math.min((tree.start[path] - tree.start[zoom]) * scale, width - LEAST_MATCH_PX),
      );
      const place = `${x} ${tree.depth[path]}`;
      if (!taken.has(place)) this.boxes.push({ path, x, width: LEAST_MATCH_PX });
      taken.add(place);
    }
  }

  /** @param {number} path @param {boolean} isDark */
  colourOf(path, isDark) {
    const { tree } = this;
    const plain = isDark ? "hsl(220 8% 26%)" : "hsl(40 10% 88%)";
    if (this.matches)
      return path && this.matches[tree.name[path]] ? `hsl(275 65% ${isDark ? 46 : 76}%)` : plain;
    if (this.changes) {
      /** @type {Record<string, number>} */
      const hues = { rose: 4, new: 40, fell: 212 };
      const hue = path && hues[this.changes.get(tree.nameOf(path))?.verdict ?? ""];
      return hue ? `hsl(${hue} 72% ${isDark ? 36 : 70}%)` : plain;
    }
    if (!path || tree.depth[path] < tree.depth[this.zoom]) return plain;
    let hash = 7;
    for (const letter of tree.nameOf(path).slice(0, 40))
      hash = (hash * 31 + letter.charCodeAt(0)) % 1000003;
    return `hsl(${10 + (hash % 36)} ${isDark ? 55 : 82}% ${(isDark ? 30 : 68) + ((hash >> 6) % 9)}%)`;
  }

  paint() {
    const { tree, canvas } = this;
    const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const isDark = document.documentElement.classList.contains("dark");
    const ink = isDark ? "#f5f3ee" : "#1d2025";
    const deepest = this.boxes.reduce((most, box) => Math.max(most, tree.depth[box.path]), 0);
    const height = (deepest + (this.slivers.some(({ depth }) => depth > deepest) ? 2 : 1)) * ROW_PX;
    const ratio = Math.min(devicePixelRatio, 16000 / height);
    canvas.style.height = `${height}px`;
    canvas.width = canvas.clientWidth * ratio;
    canvas.height = height * ratio;
    context.scale(ratio, ratio);
    context.font = "12px system-ui, sans-serif";
    context.textBaseline = "middle";
    context.strokeStyle = ink;
    context.fillStyle = isDark ? "hsl(30 15% 34%)" : "hsl(30 25% 80%)";
    for (const { depth, x, width } of this.slivers)
      context.fillRect(x, depth * ROW_PX, width, ROW_PX - 1);
    for (const { path, x, width } of this.boxes) {
      const y = tree.depth[path] * ROW_PX;
      context.fillStyle = this.colourOf(path, isDark);
      context.fillRect(x, y, width > 3 ? width - 1 : width, ROW_PX - 1);
      if (path === this.cursor)
        context.strokeRect(x + 0.5, y + 0.5, Math.max(width - 2, 1), ROW_PX - 2);
      if (width < 30) continue;
      const [name, mark] = [showName(tree.nameOf(path)), tree.error[path] ? "~" : ""];
      /** @type {(text: string) => boolean} */
      const fits = (text) => context.measureText(text).width < width - 8;
      const share = `  ${mark}${showShare(tree.total[path], tree.total[0])}`;
      const label =
        width > 240 || fits(name + share)
          ? shortName(name, (text) => fits(text + share)) + share
          : mark + shortName(name, (text) => fits(mark + text));
      context.fillStyle = ink;
      context.fillText(label, x + 4, y + ROW_PX / 2);
    }
    this.describe();
  }

  /** A shed name's calls are exact, but not how they divide among its paths. @param {number} path */
  callsMark(path) {
    const name = this.tree.nameOf(path);
    const scope = this.scopes.find((at) => at.name === name && at.kind !== "span");
    if (scope?.calls_at_least) return ">";
    return scope?.calls_error || (scope?.untimed && scope.calls !== this.tree.calls[path])
      ? "~"
      : "";
  }

  describe() {
    const { tree, cursor: path } = this;
    /** @type {(value: number) => string} */
    const show = (value) =>
      showWeight(value, this.unit) + (this.unit === "samples" ? " samples" : "");
    if (path < 0) {
      const hint = "Point at a box for its numbers, and click to zoom.";
      return fill("flame-detail", hint + (tree.error.some(Boolean) ? " ~ marks an estimate." : ""));
    }
    const mark = tree.error[path] ? "~" : "";
    const facts = [
      `total ${mark}${show(tree.total[path])}${tree.error[path] > 0 ? ` ± ${show(tree.error[path])}` : ""}`,
      mark + showShare(tree.total[path], tree.total[0]),
    ];
    if (!state.callers)
      facts.push(`self ${tree.isSelfEstimated(path) ? "~" : ""}${show(tree.self[path])}`);
    if (tree.calls[path]) facts.push(this.callsMark(path) + counted(tree.calls[path], "call"));
    const change = path && this.changes?.get(tree.nameOf(path));
    if (change) facts.push(this.showChange(change));
    fill(
      "flame-detail",
      make("b", {}, nameLabel(tree.nameOf(path))),
      make("span", {}, ` · ${facts.join(" · ")}`),
    );
  }

  /** @param {MouseEvent} event */
  pathAt({ offsetX, offsetY }) {
    const depth = Math.floor(offsetY / ROW_PX);
    return (
      this.boxes.find(
        ({ path, x, width }) =>
          this.tree.depth[path] === depth && offsetX >= x && offsetX < x + width,
      )?.path ?? -1
    );
  }

  /** @param {number} path */
  point(path) {
    if (path === this.cursor) return;
    this.cursor = path;
    this.paint();
  }

  /** @param {number} path */
  zoomTo(path) {
    if (path >= 0) go({ zoom: path ? this.tree.spell(path).join("\x1f") : undefined });
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { tree } = this;
    const path = Math.max(this.cursor, 0);
    const shown = [...new Set(this.boxes.map((box) => box.path))].sort((a, b) => a - b);
    const row = shown.filter((at) => tree.depth[at] === tree.depth[path]);
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowUp: () => this.point(tree.parent[path]),
      ArrowDown: () =>
        this.point(
          shown
            .filter((at) => at && tree.parent[at] === path)
            .sort((a, b) => tree.total[b] - tree.total[a])[0] ?? path,
        ),
      ArrowLeft: () => this.point(row[row.indexOf(path) - 1] ?? path),
      ArrowRight: () => this.point(row[row.indexOf(path) + 1] ?? path),
      Enter: () => this.zoomTo(path),
      Escape: () => this.zoomTo(0),
    };
    if (!(event.key in actions) || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
    this.scrollTo(Math.max(this.cursor, 0));
  }
}
