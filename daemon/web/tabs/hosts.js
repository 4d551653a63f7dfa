/* The processes and their health. */

/** @param {{ state: string }} process */
function isRunning({ state }) {
  return state === "live" || state === "stale";
}

/** When the last of their snapshots was taken. @param {Process[]} processes */
function lastMoment(processes) {
  return processes.reduce((last, { time }) => Math.max(last, Date.parse(time)), 0);
}

/** A name that could be taken for a pid or a file says that it is a name. @param {string} name */
function nameTarget(name) {
  return /^\d*$|\/|\.ringprof$/.test(name) ? `name:${name}` : name;
}

/** @param {Process} process */
function targetOf(process) {
  return String(process.pid ?? nameTarget(process.name));
}

/** To its profile, or to its last moments. @param {Process} process @param {string} text @param {"now"} [view] */
function hostLink(process, text, view) {
  const href = linkTo({
    ...ANEW,
    ...NO_RANGE,
    search: undefined,
    source: undefined,
    target: targetOf(process),
    view,
  });
  return embedded && !process.pid ? make("span", {}, text) : make("a", { href }, text);
}

/** @param {Loaded} loaded */
function showHosts({ processes }) {
  /** @type {Record<string, string>} */
  const tones = { live: "good", stale: "bad", died: "bad", exited: "faint" };
  /** @type {(show: (process: Process) => string) => (process: Process) => string} */
  const ifRunning = (show) => (process) => (isRunning(process) ? show(process) : "–");
  /** @type {Column<Process>[]} */
  const columns = [
    { title: "Pid", cell: (process) => String(process.pid ?? `${process.processes} ended`) },
    {
      title: "Name",
      style: "text",
      cell: (process) => [
        hostLink(process, showName(process.name)),
        process.state === "died" &&
          make("span", {}, " · ", hostLink(process, "last moments", "now")),
      ],
    },
    {
      title: "State",
      style: "text",
      cell: (process) => make("span", { class: tones[process.state] }, `● ${process.state}`),
    },
    {
      title: "Up",
      cell: (process) => showTime((Date.parse(process.time) - Date.parse(process.started)) * 1e6),
    },
    { title: "Threads", cell: ifRunning((process) => showCount(process.threads)) },
    {
      title: "Resident",
      cell: ifRunning((process) =>
        process.resident_bytes ? showBytes(process.resident_bytes) : "–",
      ),
    },
    { title: "Profiler", cell: ifRunning((process) => showBytes(process.memory_bytes)) },
    { title: "Cost", cell: ifRunning((process) => showShare(process.cost_ppm, 1e6)) },
    { title: "Budget", cell: ifRunning((process) => process.budget) },
    {
      title: "Shed",
      cell: ifRunning((process) =>
        process.shed_names ? counted(process.shed_names, "scope") : "none",
      ),
    },
    {
      title: "Sampling",
      cell: ifRunning((process) => (process.sample ? `${process.sample} Hz` : "off")),
    },
    {
      title: "Heap",
      cell: ifRunning(({ heap, heap_hooks }) =>
        !heap ? "off" : heap_hooks ? `every ${showBytes(heap)}` : "no hooks",
      ),
    },
    {
      title: "Health",
      style: "text prose",
      cell: (process) =>
        process.warnings.length
          ? process.warnings.map((warning) => advice(warning.message, "bad"))
          : "Nothing amiss",
    },
  ];
  const order = ["died", "stale", "live", "exited"];
  const found = processes
    .filter(({ name, pid, state }) => isFound(name, String(pid ?? ""), state))
    .sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state));
  const key = (/** @type {Process} */ process) => `${targetOf(process)} ${process.started}`;
  const shed =
    "To hold the budget, a scope that is shed is timed only now and then, so its times are estimates.";
  fill(
    "hosts",
    table("hosts", columns, found, { noun: "process", all: processes.length, key }),
    found.some((process) => isRunning(process) && process.shed_names) && advice(shed, "note"),
  );
}
