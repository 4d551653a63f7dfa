/* Samples: each thread leads to its functions, and each function to its threads. */

/**
 * @param {string} id @param {"thread" | "function"} side @param {Map<string, number>} counts
 * @param {string} title
 */
function showSide(id, side, counts, title) {
  const rows = [...counts].sort((a, b) => b[1] - a[1]);
  const unit = chosenKind()?.unit ?? "samples";
  const all = rows.reduce((sum, row) => sum + row[1], 0);
  /** @type {Column<[string, number]>[]} */
  const columns = [
    {
      title: side === "thread" ? "Thread" : "Function",
      style: "text name",
      cell: ([name]) => textButton(name, showName(name)),
    },
    {
      title: unit === "samples" ? "Samples" : "Value",
      cell: ([, count]) => showWeight(count, unit),
    },
    {
      title: "Share",
      style: "share",
      cell: ([, count]) => showShare(count, all),
      part: ([, count]) => count / all,
    },
  ];
  const lines = table(columns, rows, {
    pick: ([name]) =>
      go({
        thread: undefined,
        function: undefined,
        [side]: state[side] === name ? undefined : name,
      }),
    style: ([name]) => (state[side] === name ? "chosen" : ""),
  });
  fill(id, make("h2", {}, title), lines);
}

/** @param {Loaded} loaded */
function showSamples({ page }) {
  const tree = treeOf(page, samplesKey(true));
  const threads = new Map();
  const functions = new Map();
  for (let path = 1, thread = ""; path < tree.count; path++) {
    const name = tree.nameOf(path);
    thread = tree.depth[path] === 1 ? name : thread;
    if (!tree.self[path]) continue;
    if ((state.function ?? name) === name)
      threads.set(thread, (threads.get(thread) ?? 0) + tree.self[path]);
    if ((state.thread ?? thread) === thread)
      functions.set(name, (functions.get(name) ?? 0) + tree.self[path]);
  }
  byId("sampled-functions").hidden = tree.count === 1;
  if (tree.count === 1) return fill("sampled-threads", advice(NO_SAMPLES));
  const [inFunction, ofThread] = [state.function, state.thread].map(
    (name) => name !== undefined && showName(name),
  );
  showSide(
    "sampled-threads",
    "thread",
    threads,
    inFunction ? `Threads in ${inFunction}` : "Threads",
  );
  showSide(
    "sampled-functions",
    "function",
    functions,
    ofThread ? `Functions of ${ofThread}` : "Functions",
  );
}
