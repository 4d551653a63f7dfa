/* The flame graph: a tree from the page's data, and a canvas that draws only what is wide enough. */

const ROW_PX = 21;
const FLAME_FIELDS = 5;

/** Paths in depth-first order. Path 0 stands for the whole; those inside `i` lie before `end[i]`. */
class FlameTree {
  /** @param {number[]} numbers @param {string[]} names */
  constructor(numbers, names) {
    const count = numbers.length / FLAME_FIELDS + 1;
    this.count = count;
    this.names = names;
    this.depth = new Int32Array(count);
    this.name = new Int32Array(count);
    this.parent = new Int32Array(count);
    this.end = new Int32Array(count);
    this.total = new Float64Array(count);
    this.self = new Float64Array(count);
    this.calls = new Float64Array(count);
    this.start = new Float64Array(count);
    const above = [0];
    const used = new Float64Array(count);
    for (let i = 1, at = 0; i < count; i++, at += FLAME_FIELDS) {
      const parent = above[numbers[at] - 1];
      above[numbers[at]] = i;
      this.parent[i] = parent;
      this.depth[i] = numbers[at];
      this.name[i] = numbers[at + 1];
      this.total[i] = numbers[at + 2];
      this.self[i] = numbers[at + 3];
      this.calls[i] = numbers[at + 4];
      this.start[i] = this.start[parent] + used[parent];
      used[parent] += this.total[i];
    }
    this.total[0] = used[0];
    for (let i = count - 1; i >= 0; i--) {
      this.end[i] ||= i + 1;
      this.end[this.parent[i]] ||= this.end[i];
    }
  }

  /** @param {number} path */
  nameOf(path) {
    return path ? this.names[this.name[path]] : "all";
  }

  /** @param {number} path */
  childrenOf(path) {
    const children = [];
    for (let at = path + 1; at < this.end[path]; at = this.end[at]) children.push(at);
    return children;
  }

  /** @param {number} path @returns {string[]} */
  spell(path) {
    return path ? [...this.spell(this.parent[path]), this.nameOf(path)] : [];
  }

  /** As far down as it exists. @param {string[]} names */
  find(names) {
    let path = 0;
    for (const name of names) {
      const child = this.childrenOf(path).find((at) => this.nameOf(at) === name);
      if (!child) break;
      path = child;
    }
    return path;
  }

  /** For each of our paths, its total in the other tree. @param {FlameTree} other */
  totalsIn(other) {
    const places = new Map();
    for (let i = 1; i < other.count; i++) places.set(`${other.parent[i]} ${other.nameOf(i)}`, i);
    const twins = new Int32Array(this.count);
    for (let i = 1; i < this.count; i++)
      twins[i] = places.get(`${twins[this.parent[i]]} ${this.nameOf(i)}`) ?? -1;
    return Float64Array.from(twins, (twin) => (twin < 0 ? 0 : other.total[twin]));
  }
}

class Flame {
  constructor() {
    this.canvas = /** @type {HTMLCanvasElement} */ (document.getElementById("flame"));
    this.tree = new FlameTree([], []);
    /** The baseline's totals, scaled to our length of time. @type {Float64Array | null} */
    this.before = null;
    /** By name. @type {boolean[] | null} */
    this.matches = null;
    this.unit = "ns";
    this.zoom = 0;
    this.cursor = -1;
    /** @type {{ path: number, x: number, width: number }[]} */
    this.boxes = [];
    this.canvas.addEventListener("pointermove", (event) => this.point(this.pathAt(event)));
    this.canvas.addEventListener("pointerleave", () => this.point(-1));
    this.canvas.addEventListener("click", (event) => this.zoomTo(this.pathAt(event)));
    this.canvas.addEventListener("keydown", (event) => this.press(event));
    this.canvas.addEventListener("focus", () => this.point(Math.max(this.cursor, this.zoom)));
  }

  /** @param {FlameTree} tree @param {Float64Array | null} before */
  show(tree, before) {
    if (tree !== this.tree && this.cursor > 0)
      this.cursor = tree.find(this.tree.spell(this.cursor));
    const search = state.search?.toLowerCase();
    this.tree = tree;
    this.before = before;
    this.unit = state.source ? (chosenKind()?.unit ?? "samples") : "ns";
    this.matches = search ? tree.names.map((name) => name.toLowerCase().includes(search)) : null;
    this.zoom = tree.find((state.zoom ?? "").split("\x1f"));
    let matched = 0;
    for (let i = 1; this.matches && i < tree.count; ) {
      matched += this.matches[tree.name[i]] ? tree.total[i] : 0;
      i = this.matches[tree.name[i]] ? tree.end[i] : i + 1;
    }
    byId("matches").textContent = search ? `${showShare(matched, tree.total[0])} matches` : "";
    byId("unzoom").hidden = !this.zoom;
    this.layOut();
    this.paint();
  }

  layOut() {
    const { tree, zoom } = this;
    const width = this.canvas.clientWidth;
    const scale = width / tree.total[zoom];
    this.boxes = [];
    for (let path = zoom; path; )
      this.boxes.push({ path: (path = tree.parent[path]), x: 0, width });
    for (let path = zoom; path < tree.end[zoom]; ) {
      const box = {
        path,
        x: (tree.start[path] - tree.start[zoom]) * scale,
        width: tree.total[path] * scale,
      };
      if (box.width >= 0.25) this.boxes.push(box);
      path = box.width >= 0.25 ? path + 1 : tree.end[path];
    }
  }

  /** @param {number} path @param {boolean} isDark */
  colourOf(path, isDark) {
    const { tree } = this;
    const plain = isDark ? "hsl(220 8% 26%)" : "hsl(40 10% 88%)";
    if (this.matches)
      return path && this.matches[tree.name[path]] ? `hsl(275 65% ${isDark ? 46 : 76}%)` : plain;
    if (this.before) {
      const strength = Math.min(Math.abs(Math.log2(tree.total[path] / this.before[path])), 1);
      const hue = tree.total[path] > this.before[path] ? 4 : 212;
      return strength < 0.07
        ? plain
        : `hsl(${hue} ${35 + 40 * strength}% ${isDark ? 28 + 16 * strength : 88 - 22 * strength}%)`;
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
    const height =
      (this.boxes.reduce((most, box) => Math.max(most, tree.depth[box.path]), 0) + 1) * ROW_PX;
    const ratio = Math.min(devicePixelRatio, 16000 / height);
    canvas.style.height = `${height}px`;
    canvas.width = canvas.clientWidth * ratio;
    canvas.height = height * ratio;
    context.scale(ratio, ratio);
    context.font = "12px system-ui, sans-serif";
    context.textBaseline = "middle";
    context.strokeStyle = ink;
    for (const { path, x, width } of this.boxes) {
      const y = tree.depth[path] * ROW_PX;
      context.fillStyle = this.colourOf(path, isDark);
      context.fillRect(x, y, width > 3 ? width - 1 : width, ROW_PX - 1);
      if (path === this.cursor)
        context.strokeRect(x + 0.5, y + 0.5, Math.max(width - 2, 1), ROW_PX - 2);
      if (width < 30) continue;
      const name = showName(tree.nameOf(path));
      const full = `${name}  ${showShare(tree.total[path], tree.total[0])}`;
      let label = context.measureText(full).width < width - 10 ? full : name;
      for (
        let kept = Math.min(name.length, Math.floor(width / 4));
        context.measureText(label).width > width - 8 && kept;

      )
        label = `${name.slice(0, --kept)}…`;
      context.fillStyle = ink;
      context.fillText(label, x + 4, y + ROW_PX / 2);
    }
    this.describe();
  }

  describe() {
    const { tree, cursor: path } = this;
    /** @type {(value: number) => string} */
    const show = (value) =>
      showWeight(value, this.unit) + (this.unit === "samples" ? " samples" : "");
    if (path < 0)
      return fill(
        "flame-detail",
        "Point at a box for its numbers, and click to zoom. Width is total time.",
      );
    const facts = [
      `total ${show(tree.total[path])}`,
      showShare(tree.total[path], tree.total[0]),
      `self ${show(tree.self[path])}`,
    ];
    if (tree.calls[path]) facts.push(`${showCount(tree.calls[path])} calls`);
    if (this.before)
      facts.push(this.before[path] ? `was ${show(this.before[path])} in as long a time` : "new");
    fill("flame-detail", make("b", {}, showName(tree.nameOf(path))), ` · ${facts.join(" · ")}`);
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
    if (path >= 0) go({ zoom: this.tree.spell(path).join("\x1f") || undefined });
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { tree } = this;
    const path = Math.max(this.cursor, 0);
    const shown = this.boxes.map((box) => box.path);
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
    const box = byId("flame-box");
    const y = tree.depth[this.cursor] * ROW_PX;
    box.scrollTop = Math.min(Math.max(box.scrollTop, y + ROW_PX - box.clientHeight), y);
  }
}
