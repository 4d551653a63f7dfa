/* What each thread is inside now, or was when its process ended. */

/** @param {Thread} thread */
function threadKey(thread) {
  return `${thread.pid} ${thread.tid}${thread.fiber ? ` ${thread.place}` : ""}`;
}

/** @param {Thread} thread */
function threadTitle(thread) {
  return `${showName(thread.name)} ${thread.tid}`;
}

/** @param {OpenCall} call */
function showAge(call) {
  return call.age_ns === null ? "untimed" : (call.approximate ? "~" : "") + showTime(call.age_ns);
}

/** One that is not listed is searched for. @param {Threads} now @param {number} tid @param {number} [pid] */
function threadLink(now, tid, pid, name = "thread") {
  const thread = now.threads.find(
    (at) => at.tid === tid && !at.fiber && (pid ?? at.pid) === at.pid,
  );
  const href = linkTo(
    thread ? { thread: threadKey(thread) } : { thread: undefined, search: `${tid} pid` },
  );
  return make("a", { href }, thread ? threadTitle(thread) : `${showName(name)} ${tid}`);
}

/** @param {Threads} now @param {Process[]} processes */
function showAlarms(now, processes) {
  const deadlocks = now.deadlocks.map((ring) =>
    make(
      "p",
      { class: "deadlock" },
      make("b", { class: "bad" }, "Deadlock: "),
      ...[...ring, ring[0]].flatMap((tid, i) => [
        i > 0 && (i > 1 ? ", which waits for " : " waits for "),
        threadLink(now, tid),
      ]),
    ),
  );
  const crashed = processes
    .filter((process) => process.crash)
    .sort((a, b) => b.time.localeCompare(a.time));
  const [{ pid, crash } = { pid: null, crash: null }] = crashed;
  const address =
    crash && crash.address !== null && crash.signal !== 6
      ? ` at address 0x${crash.address.toString(16)}`
      : "";
  const why = processes.length === 1 && processes[0].state === "died" ? processes[0].warnings : [];
  fillOrHide(
    "alarms",
    ...deadlocks,
    crash &&
      make(
        "div",
        { class: "crash" },
        make(
          "p",
          {},
          make(
            "b",
            { class: "bad" },
            `Pid ${pid} crashed with ${showSignal(crash.signal)}${address}`,
          ),
          ", in ",
          threadLink(now, crash.tid, pid ?? 0, crash.thread ?? undefined),
          crashed.length > 1 && `. It is the last of ${crashed.length} that did.`,
        ),
        stackList(crash),
      ),
    ...(crash ? [] : why.map(({ message }) => advice(message, "bad"))),
    ...[...new Set(now.warnings.map(({ message }) => message))].map((message) =>
      advice(message, "faint"),
    ),
  );
}

/** @param {Threads} now @param {Process[]} processes @param {Thread | undefined} chosen */
function showThreads(now, processes, chosen) {
  const crashed = new Set(processes.map(({ pid, crash }) => `${pid} ${crash?.tid}`));
  const deadlocked = new Set(now.deadlocks.flat());
  /** @type {(thread: Thread) => Child} */
  const mark = (thread) =>
    crashed.has(threadKey(thread))
      ? badge("crashed", "bad")
      : !isRunning(thread)
        ? badge(thread.state, "bad")
        : badge(deadlocked.has(thread.tid) && "deadlock", "bad");
  /** @type {(Column<Thread> | false)[]} */
  const columns = [
    {
      title: "Thread",
      style: "text name even",
      cell: (thread) => [nameButton(`${thread.name} ${thread.tid}`), mark(thread)],
    },
    processes.length > 1 && { title: "Pid", cell: (thread) => String(thread.pid) },
    {
      title: "Inside",
      style: "text name even lines",
      cell: ({ open, stack }) => {
        const [inner, tagged] = [open.at(-1), open.filter((call) => call.tag).at(-1)];
        const frame = stack
          ?.filter((at) => at.function && !/^lib(c|pthread)[.-]|^\[/.test(at.module ?? ""))
          .at(-1);
        return inner
          ? [nameLabel(inner.name), kindBadge(inner.kind), tagLabel(tagged)]
          : make("span", { class: "faint label" }, nameLabel(frame?.function ?? "(no scope)"));
      },
    },
    {
      title: "For",
      cell: ({ open, waited_ns }) =>
        open.length ? showAge(open[open.length - 1]) : waited_ns ? `≥ ${showTime(waited_ns)}` : "–",
    },
    now.threads.some((thread) => thread.wait || thread.stack) && {
      title: "Waits",
      style: "text",
      cell: ({ wait, stack }) =>
        wait
          ? wait.holder_tid
            ? `${wait.kind} of ${wait.holder_tid}`
            : /mutex|rwlock|condition/.test(wait.kind)
              ? wait.kind
              : (wait.syscall ?? wait.kind)
          : stack
            ? "running"
            : "–",
    },
  ];
  const rows = table("threads", columns, now.threads, {
    noun: "thread",
    omitted: now.omitted_threads,
    key: threadKey,
    pick: (thread) => go({ thread: threadKey(thread) }),
    style: (thread) => (thread === chosen ? "chosen" : ""),
  });
  const none = searchText()
    ? "No thread matches."
    : processes.some(isRunning)
      ? "No live thread has entered a scope."
      : "No thread that had entered a scope was left.";
  fill("inside", now.threads.length ? rows : advice(none));
}

/** @param {Threads} now */
function showSpans({ spans, omitted_spans }) {
  /** @type {Column<Threads["spans"][0]>[]} */
  const columns = [
    {
      title: "Span",
      style: "text name lines",
      cell: (span) => [nameLabel(span.name), tagLabel(span)],
    },
    { title: "Pid", cell: (span) => String(span.pid) },
    { title: "Begun by", cell: (span) => String(span.tid) },
    { title: "For", cell: showAge },
  ];
  fillOrHide(
    "spans",
    spans.length > 0 &&
      table("spans", columns, spans, { noun: "open span", omitted: omitted_spans }),
  );
}

/** @param {Threads} now @param {Thread} thread */
function showThread(now, thread) {
  const { wait, open, events, holder } = thread;
  /** @type {(Column<OpenCall>)[]} */
  const openColumns = [
    {
      title: "Inside",
      style: "text name lines",
      cell: (call) => [
        nameLabel(call.name, open.indexOf(call)),
        kindBadge(call.kind),
        tagLabel(call),
      ],
    },
    { title: "For", cell: showAge },
  ];
  /** @type {(look: Look) => string} */
  const doing = (look) => (look.wait ? `waits ${waitInWords(look.wait)}` : "runs");
  fill(
    "thread",
    make(
      "h2",
      {},
      threadTitle(thread),
      make(
        "span",
        { class: "faint" },
        `, pid ${thread.pid}${isRunning(thread) ? "" : `, ${thread.state}`}`,
      ),
    ),
    open.length > 0 && table("open", openColumns, open),
    (wait || thread.stack) && lookPart(`It ${doing(thread)}`, thread),
    wait?.holder_tid
      ? make(
          "div",
          { "data-key": "holder" },
          make(
            "h3",
            {},
            `${holderTitle(wait)} `,
            threadLink(now, wait.holder_tid, thread.pid, holder?.name),
            holder && `, which ${doing(holder)}`,
          ),
          holder && stackList(holder),
        )
      : null,
  );
  /** @type {Column<CallEvent>[]} */
  const columns = [
    {
      title: "Its last calls",
      style: "text name",
      cell: (event) => nameLabel(event.name, event.depth),
    },
    { title: "Ago", cell: (event) => showTime(event.age_ns) },
    { title: "Took", cell: showTook },
  ];
  fillOrHide("recent", events.length > 0 && table("recent", columns, events));
}

/** @param {Loaded} loaded */
function showNow({
  page: {
    threads: now,
    ps: { processes },
  },
}) {
  if (!now) return;
  const time = showMoment(lastMoment(processes));
  const crashed = now.threads.find(({ pid, tid, fiber }) =>
    processes.some((at) => !fiber && at.pid === pid && at.crash?.tid === tid),
  );
  const chosen = state.thread
    ? now.threads.find((thread) => threadKey(thread) === state.thread)
    : (crashed ?? now.threads[0]);
  const ending = processes.some(({ state }) => state === "died") ? "died" : "ended";
  const made = embedded?.latest ? ", when this file was made" : "";
  fill(
    "moment",
    processes.some(isRunning)
      ? `Threads at ${time}${made}, longest stuck first`
      : `When it ${ending}, at ${time}`,
  );
  showAlarms(now, processes);
  showThreads(now, processes, chosen);
  showSpans(now);
  byId("chosen-thread").hidden = !chosen && !state.thread;
  if (chosen) return showThread(now, chosen);
  fill("thread", advice("The thread that was chosen is no longer in the list."));
  fillOrHide("recent");
}
