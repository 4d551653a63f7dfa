/* The processes and their health. */

/** @param {Process} process */
function isRunning(process) {
  return process.state === "live" || process.state === "stale";
}

/** @param {Process} process */
function targetOf(process) {
  return String(process.pid ?? process.name);
}

/** @param {Process} process */
function hostLink(process) {
  const died = process.state === "died";
  const anew = {
    zoom: undefined,
    scope: undefined,
    call: undefined,
    last: undefined,
    from: undefined,
    to: undefined,
  };
  const href = linkTo({
    ...anew,
    target: embedded ? undefined : targetOf(process),
    view: died ? "now" : undefined,
  });
  return make(
    "a",
    { href, "data-key": targetOf(process) },
    showName(process.name),
    died && " · last moments",
  );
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
    { title: "Name", style: "text", cell: hostLink },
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
      title: "Sampling",
      cell: ifRunning((process) => (process.sample ? `${process.sample} Hz` : "off")),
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
  fill(
    "hosts",
    table(
      columns,
      [...processes].sort((a, b) => order.indexOf(a.state) - order.indexOf(b.state)),
    ),
  );
}
