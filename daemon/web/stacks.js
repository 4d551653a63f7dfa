/* Stacks, and what their threads wait for. */

/** @param {Frame} frame */
function frameLine(frame) {
  const address = `0x${(frame.offset ?? 0).toString(16)}`;
  const name =
    frame.function ??
    (frame.module ? `${frame.module}+${address}` : frame.offset ? address : "(unknown)");
  const place = frame.file
    ? `${frame.file.split("/").pop()}:${frame.line}`
    : frame.function && frame.module;
  return make(
    "li",
    { class: searchText() && isFound(frame.function) && "found" },
    nameLabel(name),
    place && make("span", { class: "faint", title: frame.file }, `  ${showName(place)}`),
  );
}

/** Innermost first. @param {Look} look */
function stackList({ stack, cut_short }) {
  const end = cut_short && make("li", { class: "faint" }, "(cut short)");
  return stack && make("ol", { class: "stack scroll" }, ...stack.map(frameLine).reverse(), end);
}

/** @param {Wait} wait */
function waitInWords({ kind, syscall, path }) {
  const thing = {
    mutex: "a mutex",
    rwlock: "a read-write lock",
    condition: "a condition",
    join: "a thread to end",
  }[kind];
  if (thing) return `for ${thing}`;
  return syscall ? `in ${syscall}${path ? ` of ${showName(path)}` : ""}` : "outside a system call";
}

/** @param {Look["wait"]} wait */
function holderTitle(wait) {
  return wait?.kind === "join" ? "That is" : "Held by";
}

/** @param {string} title @param {Look} look */
function lookPart(title, look) {
  return make("div", { "data-key": title.slice(0, 6) }, make("h3", {}, title), stackList(look));
}
