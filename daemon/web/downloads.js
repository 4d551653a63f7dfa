/* The menu of exports. */

/** A link cannot carry the token. @param {string} link @param {string} stem */
async function download(link, stem) {
  const response = await request(link);
  const ending = /filename="ringprof(.*)"/.exec(
    response.headers.get("Content-Disposition") ?? "",
  )?.[1];
  const href = URL.createObjectURL(await response.blob());
  make("a", { href, download: stem + ending }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

/** As in memcached-4120-cpu-20260301-123045. @param {PageData} page @param {string} what */
function fileStem({ ps: { processes }, to }, what) {
  const names = new Set(processes.map(({ name }) => name));
  const parts = [
    names.size === 1 ? processes[0].name.replace(/[^\p{L}\p{N}_-]+/gu, "_") : "all",
    processes.length === 1 && processes[0].pid,
    what,
    localTime(to ?? Date.now())
      .slice(0, 19)
      .replace(/[-:]/g, "")
      .replace("T", "-"),
  ];
  return parts.filter(Boolean).join("-");
}

/** Stacks are those of the source in view, and the menu says which. @param {PageData} page */
function showDownloads(page) {
  const source = viewName() === "profile" ? sourceName() : defaultSource;
  const kind = sampleKinds(page).find((at) => at.source === source);
  /** @type {(format: string, text: string, isOfSource?: boolean) => HTMLElement} */
  const link = (format, text, isOfSource) => {
    const range =
      viewName() === "now" || viewName() === "hosts" ? { target: state.target } : rangeFields();
    const idle = isOfSource && !kind ? state.idle : undefined;
    const href = apiLink("export", {
      ...range,
      format,
      idle,
      ...(isOfSource && sourceFields(source)),
    });
    const anchor = make("a", { href, "data-key": format }, text);
    anchor.onclick = (event) => {
      event.preventDefault();
      download(href, fileStem(page, isOfSource ? (kind?.name ?? "scopes") : "")).catch((error) =>
        alert(troubleOf(null, error)),
      );
    };
    return anchor;
  };
  const stacks = (kind ? kind.exists : page.has_scopes)
    ? [
        make("h3", {}, sourceTitle(kind)),
        link("pprof", "pprof", true),
        link("speedscope", "speedscope", true),
        link("folded", "Folded stacks", true),
      ]
    : [];
  fill(
    "formats",
    ...stacks,
    make("h3", {}, "The whole profile"),
    link("html", "This page, as one file"),
    link("trace", "Trace JSON"),
    link("prometheus", "Prometheus text"),
  );
}
