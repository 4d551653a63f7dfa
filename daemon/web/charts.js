/* A scope's histogram, and charts over time in which dragging chooses the range. */

const AXIS_PX = 60;
const FOOT_PX = 17;

/** A redraw would take the chart from under the pointer. */
let isDragging = false;

/** Powers of ten in the range, or its ends if it has fewer than two. @param {number} low @param {number} high */
function decades(low, high) {
  const ticks = [];
  for (let ns = 10 ** Math.ceil(Math.log10(low)); ns <= high; ns *= 10) ticks.push(ns);
  return ticks.length > 1 ? ticks : [low, high];
}

/** @param {number} ns */
function showTick(ns) {
  return showTime(ns).replace(/\.0+ /, " ");
}

/** Heights are roots of the calls, so that a rare tail shows. @param {number[]} buckets @param {Scope} scope @param {number} width */
function histogramChart(buckets, scope, width) {
  const height = 130;
  const low = Math.max(buckets[0], 1) / 1.2;
  const high = (buckets[buckets.length - 3] + buckets[buckets.length - 2]) * 1.2;
  /** @type {(ns: number) => number} */
  const xOf = (ns) =>
    28 + ((width - 56) * Math.log(Math.max(ns, low) / low)) / Math.log(high / low);
  const most = Math.max(...buckets.filter((_, i) => i % 3 === 2));
  const chart = draw("svg", {
    height,
    role: "img",
    "aria-label": "Calls by how long they took",
    id: "histogram",
  });
  const floor = height - FOOT_PX;
  for (const ns of decades(low, high)) {
    chart.append(draw("line", { class: "grid", x1: xOf(ns), x2: xOf(ns), y1: 14, y2: floor + 3 }));
    chart.append(
      draw("text", { x: xOf(ns), y: height - 3, "text-anchor": "middle" }, showTick(ns)),
    );
  }
  for (let i = 0; i < buckets.length; i += 3) {
    const [from, to, calls] = [buckets[i], buckets[i] + buckets[i + 1], buckets[i + 2]];
    const tall = Math.max((floor - 16) * Math.sqrt(calls / most), 2);
    const box = {
      x: xOf(from),
      y: floor - tall,
      width: Math.max(xOf(to) - xOf(from), 1),
      height: tall,
    };
    const title = draw(
      "title",
      {},
      `${showCount(calls)} from ${showTime(from)} to ${showTime(to)}`,
    );
    chart.append(draw("rect", { class: "column", ...box, "data-calls": calls }, title));
  }
  for (const [name, ns] of Object.entries({ p50: scope.p50_ns, p99: scope.p99_ns })) {
    const x = xOf(ns ?? 0);
    chart.append(draw("line", { class: name, x1: x, x2: x, y1: 2, y2: floor }));
    chart.append(
      draw(
        "text",
        {
          class: name,
          x: x + (name === "p50" ? -4 : 4),
          y: 10,
          "text-anchor": name === "p50" ? "end" : "start",
        },
        name,
      ),
    );
  }
  return chart;
}

/** The axis, the ranges that are chosen, and the dragging. */
class TimeChart {
  /** @param {TimeWindow[]} windows @param {number} width @param {number} height @param {string} label */
  constructor(windows, width, height, label) {
    this.windows = windows;
    this.width = width;
    this.floor = height - FOOT_PX;
    this.first = Date.parse(windows[0].from);
    this.last = Date.parse(windows[windows.length - 1].to);
    this.svg = draw("svg", { height, role: "img", "aria-label": label });
    this.svg.append(
      draw("line", { class: "grid", x1: AXIS_PX, x2: width, y1: this.floor, y2: this.floor }),
    );
    const ticks = Math.max(Math.floor(width / 220), 1);
    for (let i = 0; i <= ticks; i++) {
      const ms = this.first + ((this.last - this.first) * i) / ticks;
      const anchor = i ? (i < ticks ? "middle" : "end") : "start";
      const text = i < ticks ? showClock(ms) : showMoment(ms);
      this.svg.append(
        draw("text", { x: this.xOf(ms), y: height - 3, "text-anchor": anchor }, text),
      );
    }
  }

  /** @param {number} ms */
  xOf(ms) {
    const part = (ms - this.first) / (this.last - this.first);
    return AXIS_PX + (this.width - AXIS_PX) * Math.min(Math.max(part, 0), 1);
  }

  /** @param {number} y @param {string} text */
  addLevel(y, text) {
    this.svg.append(draw("line", { class: "grid", x1: AXIS_PX, x2: this.width, y1: y, y2: y }));
    this.svg.append(draw("text", { x: AXIS_PX - 6, y: y + 4, "text-anchor": "end" }, text));
  }

  /** @param {string} className @param {number} from @param {number} to */
  addBand(className, from, to) {
    const x = this.xOf(from);
    return this.svg.appendChild(
      draw("rect", { class: className, x, y: 0, width: this.xOf(to) - x, height: this.floor }),
    );
  }

  /** @param {PointerEvent} event */
  windowAt(event) {
    const x = event.clientX - this.svg.getBoundingClientRect().left;
    const index = this.windows.findIndex((window) => this.xOf(Date.parse(window.to)) > x);
    return index < 0 ? this.windows.length - 1 : index;
  }

  /** @param {PointerEvent} down */
  drag(down) {
    const start = this.windowAt(down);
    /** @type {(event: PointerEvent) => [number, number]} */
    const rangeTo = (event) => {
      const [low, high] = [start, this.windowAt(event)].sort((a, b) => a - b);
      /* A window's times are those of its snapshots, which are a little after its edges. */
      const from = Date.parse(this.windows[low].from) + 1;
      const to = Date.parse(this.windows[high].to);
      return [
        from,
        Math.max(to - Math.min(2000, (to - Date.parse(this.windows[high].from)) / 2), from + 1),
      ];
    };
    let band = this.addBand("range", ...rangeTo(down));
    isDragging = true;
    this.svg.setPointerCapture(down.pointerId);
    this.svg.onpointermove = (event) => {
      band.remove();
      band = this.addBand("range", ...rangeTo(event));
    };
    this.svg.onpointerup = (event) => {
      isDragging = false;
      goToRange(...rangeTo(event));
    };
    this.svg.onlostpointercapture = () => {
      isDragging = false;
      band.remove();
      this.svg.onpointermove = this.svg.onpointerup = null;
    };
  }

  /** @param {Loaded | null} loaded */
  finish(loaded) {
    for (const { time } of loaded ? endsOf(loaded, () => true) : []) {
      const x = this.xOf(Date.parse(time));
      if (Date.parse(time) < this.first || Date.parse(time) > this.last + 2000) continue;
      this.svg.append(draw("line", { class: "death", x1: x, x2: x, y1: 0, y2: this.floor }));
      this.svg.append(
        draw("text", { class: "death", x: x - 3, y: 9, "text-anchor": "end" }, "died"),
      );
    }
    if (embedded) return this.svg;
    for (const [className, page] of Object.entries({
      range: loaded?.page,
      base: loaded?.diff?.before,
    })) {
      if (page?.from && page.to)
        this.addBand(className, Date.parse(page.from), Date.parse(page.to));
    }
    this.svg.classList.add("drag");
    this.svg.onpointerdown = (event) => event.button || this.drag(event);
    return this.svg;
  }
}

/** What suits the source. @param {TimeWindow[]} windows @param {number} width @param {Loaded | null} loaded */
function overviewChart(windows, width, loaded) {
  const unit = loaded && chosenKind(loaded.page)?.unit;
  const isOfMemory = unit === "bytes" && viewName() === "profile";
  const isOfCpu =
    !windows.some((window) => window.busy_ns) || (unit === "samples" && viewName() === "profile");
  const what = isOfMemory ? "resident" : isOfCpu ? "cores busy" : "threads busy";
  const chart = new TimeChart(windows, width, 76, `${what}, over time`);
  const loads = windows.map((window) =>
    isOfMemory
      ? (window.resident_bytes ?? 0)
      : (isOfCpu ? window.cpu_ns : window.busy_ns) /
        1e6 /
        Math.max(Date.parse(window.to) - Date.parse(window.from), 1),
  );
  /** @type {(load: number) => string} */
  const showLoad = (load) =>
    isOfMemory ? showBytes(load) : load.toLocaleString("en-US", { maximumSignificantDigits: 2 });
  const most = Math.max(...loads, 1e-6);
  chart.addLevel(8, showLoad(Math.max(...loads)));
  what
    .split(" ")
    .forEach((word, i) =>
      chart.svg.append(
        draw("text", { x: AXIS_PX - 6, y: 36 + 13 * i, "text-anchor": "end" }, word),
      ),
    );
  windows.forEach((window, i) => {
    const [x, end] = [window.from, window.to].map((edge) => chart.xOf(Date.parse(edge)));
    const height = ((chart.floor - 8) * loads[i]) / most;
    const title = draw(
      "title",
      {},
      `${showMoment(window.from)}: ${showLoad(loads[i])} ${what}.${embedded ? "" : " Drag to choose a range."}`,
    );
    chart.svg.append(
      draw(
        "rect",
        { class: "column", x, y: chart.floor - height, width: Math.max(end - x - 1, 0.5), height },
        title,
      ),
    );
  });
  return chart.finish(loaded);
}

/** @param {TimeWindow[]} windows @param {number} width @param {Loaded} loaded */
function percentilesChart(windows, width, loaded) {
  const chart = new TimeChart(windows, width, 140, "Percentiles over time");
  const timed = windows.filter((window) => window.p50_ns !== null);
  const low = Math.max(Math.min(...timed.map((window) => window.p50_ns ?? 0)), 1) / 1.5;
  const high = Math.max(...timed.map((window) => window.max_ns ?? 0), 1) * 1.5;
  /** @type {(ns: number) => number} */
  const yOf = (ns) =>
    chart.floor - ((chart.floor - 8) * Math.log(Math.max(ns, low) / low)) / Math.log(high / low);
  for (const ns of decades(low, high)) chart.addLevel(yOf(ns), showTick(ns));
  for (const name of /** @type {const} */ (["max", "p99", "p50"])) {
    const points = timed.map((window) => [
      chart.xOf((Date.parse(window.from) + Date.parse(window.to)) / 2),
      yOf(window[`${name}_ns`] ?? 0),
    ]);
    chart.svg.append(draw("polyline", { class: name, points: points.join(" ") }));
    points.forEach(([cx, cy], i) => {
      const title = draw(
        "title",
        {},
        `${showMoment(timed[i].from)}: ${name} ${estimateMark(timed[i], `${name}_ns`)}${showTime(timed[i][`${name}_ns`])}`,
      );
      chart.svg.append(draw("circle", { class: name, cx, cy, r: 1.8 }, title));
    });
  }
  chart.svg.id = "percentiles";
  return chart.finish(loaded);
}
