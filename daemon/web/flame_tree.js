/* The tree that a flame graph shows, and the same turned round. */

const FLAME_FIELDS = 5;
/* A tree of callers goes no further from less than this part of the whole. */
const LEAST_PARTS = 20000;

/** Paths in depth-first order. Path 0 stands for the whole; those inside `i` lie before `end[i]`. */
class FlameTree {
  /** @param {number[]} numbers @param {string[]} names @param {number[]} errors */
  constructor(numbers, names, errors = []) {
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
    /** Above 0 for an estimate; below, for one whose error is not known. */
    this.error = new Float64Array(count);
    for (let at = 0; at < errors.length; at += 2) this.error[errors[at]] = errors[at + 1];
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
    for (let i = 1; i < count; i = this.end[i]) {
      if (this.error[i]) this.error[0] = -1;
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

  /** It is the path's total less those of its children. @param {number} path */
  isSelfEstimated(path) {
    return path > 0 && [path, ...this.childrenOf(path)].some((at) => this.error[at]);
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

  /** The paths that pass the test and lie inside no other that does. @param {(name: string) => boolean} test */
  outermost(test) {
    const passes = this.names.map(test);
    const paths = [];
    for (let i = 1; i < this.count; i = passes[this.name[i]] ? this.end[i] : i + 1) {
      if (passes[this.name[i]]) paths.push(i);
    }
    return paths;
  }

  /** Each name's total, in which a call inside one of the same name counts once. */
  totalsByName() {
    const [totals, ends] = [new Map(), new Map()];
    for (let i = 1; i < this.count; i++) {
      const name = this.nameOf(i);
      if (i < ends.get(name)) continue;
      ends.set(name, this.end[i]);
      totals.set(name, (totals.get(name) ?? 0) + this.total[i]);
    }
    return totals;
  }

  /** Callers in the place of callees: of one name by its total, or of all by their self time. @param {string} [name] */
  callers(name) {
    const weights = name === undefined ? this.self : this.total;
    const starts =
      name === undefined
        ? [...weights.keys()].filter((at) => weights[at])
        : this.outermost((text) => text === name);
    /** @type {(path: number) => boolean} */
    const isEstimated = (path) =>
      name === undefined ? this.isSelfEstimated(path) : this.error[path] !== 0;
    const estimated = new Set(this.error.some(Boolean) ? starts.filter(isEstimated) : []);
    /** @type {(paths: number[]) => number} */
    const sum = (paths) => paths.reduce((all, path) => all + weights[path], 0);
    const least = sum(starts) / LEAST_PARTS;
    const reached = Int32Array.from(weights.keys());
    /** @type {number[][]} */
    const [numbers, errors] = [[], []];
    /** @type {(paths: number[], depth: number) => void} */
    const add = (paths, depth) => {
      /** @type {Map<number, number[]>} */
      const groups = new Map();
      for (const path of paths) {
        const at = this.name[reached[path]];
        if (!groups.get(at)?.push(path)) groups.set(at, [path]);
        reached[path] = this.parent[reached[path]];
      }
      for (const [at, group] of [...groups].sort(([a], [b]) =>
        this.names[a] < this.names[b] ? -1 : 1,
      )) {
        const further = sum(group) < least ? [] : group.filter((path) => reached[path]);
        numbers.push(depth, at, sum(group), sum(group) - sum(further), 0);
        if (group.some((path) => estimated.has(path)))
          errors.push(numbers.length / FLAME_FIELDS, -1);
        add(further, depth + 1);
      }
    };
    add(starts, 1);
    return new FlameTree(numbers, this.names, errors);
  }
}
