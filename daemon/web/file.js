/* The data of the one-file page, which does for itself what the daemon does for the live one. */

/**
 * @typedef {PageData & { each?: PageData[], latest?: PageData,
 *   scope_trends?: { name: string, span: boolean, trend?: Trend }[] }} FileData
 */

const embedded = /** @type {FileData | null} */ (
  JSON.parse(document.getElementById("data")?.textContent ?? "null")
);

/** @param {{ pid: number | null }} thing */
function isOfTarget({ pid }) {
  return !state.target || String(pid) === state.target;
}

/** @param {Stalls} all @returns {Stalls} */
function chooseStalls(all) {
  const found = new Set(
    all.calls.filter(
      (call) =>
        isOfTarget(call) &&
        (isFound(call.name, call.tag) || (call.tag_cut && searchText().startsWith(call.tag ?? ""))),
    ),
  );
  const calls = [...found].filter((call) => !found.has(all.calls[call.stand_in ?? -1]));
  return { calls, linked: all.calls, omitted: 0, repeats: found.size - calls.length };
}

/** @param {Threads} all @returns {Threads} */
function chooseThreads(all) {
  const threads = all.threads.filter(
    (thread) =>
      isOfTarget(thread) &&
      isFound(
        `${thread.name} ${thread.tid} pid ${thread.pid}`,
        thread.wait?.path,
        ...thread.open.flatMap((call) => [call.name, call.tag]),
        ...(thread.stack ?? []).map((frame) => frame.function),
      ),
  );
  const spans = all.spans.filter((span) => isOfTarget(span) && isFound(span.name, span.tag));
  const tids = new Set(all.threads.filter(isOfTarget).map((thread) => thread.tid));
  const deadlocks = all.deadlocks.filter(([tid]) => tids.has(tid));
  return { ...all, threads, spans, deadlocks, omitted_threads: 0, omitted_spans: 0 };
}

/** @param {FileData} file */
function ownPage(file) {
  return state.target ? file.each?.find((page) => isOfTarget(page.ps.processes[0])) : file;
}

/** @param {FileData} file @returns {Loaded} */
function loadFromFile(file) {
  const latest = file.latest ?? file;
  const processes = file.ps.processes.map(
    (process) =>
      latest.ps.processes.find(
        ({ pid, started }) => pid === process.pid && started === process.started,
      ) ?? process,
  );
  const { stalls } = file;
  const { threads } = latest;
  const ps = { processes: (viewName() === "now" ? latest : file).ps.processes.filter(isOfTarget) };
  const own = ownPage(file) ?? (processes.length === 1 ? file : undefined);
  const leftOut =
    viewName() === "slow" ? stalls?.omitted : viewName() === "now" && threads?.omitted_threads;
  let gap = leftOut ? `This file lacks the last ${showCount(leftOut)} of the list.` : "";
  if (viewName() === "profile" && !own)
    gap = `This file has the profiles of ${file.each?.length} single processes, and that is not among them.`;
  if (viewName() === "now" && !ps.processes.length)
    gap = "When this file was made, the daemon no longer had the last moments of that process.";
  if (viewName() === "profile" && own) chooseDefaultSource(own);
  if (viewName() === "profile")
    return { page: own ?? { ...file, ps: { processes: [] } }, processes, gap };
  const page = {
    ...(own ?? file),
    ps,
    stalls: stalls && chooseStalls(stalls),
    threads: threads && chooseThreads(threads),
  };
  return { page, processes, gap };
}

/** @param {FileData} file */
function trendFromFile(file) {
  const ofScope = file.scope_trends?.find(
    ({ name, span }) => !state.target && name === state.scope && span === Boolean(state.span),
  );
  return (ofScope?.trend ?? ownPage(file)?.trend)?.windows ?? [];
}
