/* The host's names, made safe and made to fit. It is the end of a name that tells it from others. */

/** Controls, and the marks that reorder text, become escapes. @param {string} name */
function showName(name) {
  return (
    name.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (mark) =>
      mark === "\n" ? "\\n" : `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`,
    ) || "(unnamed)"
  );
}

/** What comes before its last part, that part, and its parameters. @param {string} name */
function splitName(name) {
  let [start, end] = [0, name.length];
  for (let at = 0, depth = 0; at < name.length; at++) {
    if (!depth && name.startsWith("operator", at)) {
      end = name.indexOf("(", at + "operator(".length);
      break;
    }
    if (!depth && name.startsWith("::", at)) [start, end] = [at + 2, name.length];
    if (!depth && name[at] === "/") start = at + 1;
    if (!depth && at > start && "(<".includes(name[at])) end = Math.min(end, at);
    depth = Math.max(depth + Number("(<".includes(name[at])) - Number(")>".includes(name[at])), 0);
  }
  end = end < 0 ? name.length : end;
  if (end - start > 28) start = end - 14;
  return [name.slice(0, start), name.slice(start, end), name.slice(end)];
}

/** @param {string} name @param {(text: string) => boolean} fits */
function shortName(name, fits) {
  if (fits(name)) return name;
  const [head, last] = splitName(name);
  let text = head;
  while (text !== (text = text.replace(/<[^<>]*>/g, "‹›")));
  text = text.replaceAll("‹›", "<>") + last;
  if (fits(text)) return text;
  let [kept, tooMany] = [0, text.length];
  while (tooMany - kept > 1) {
    const middle = (kept + tooMany) >> 1;
    if (fits(`…${text.slice(-middle)}`)) kept = middle;
    else tooMany = middle;
  }
  /* Too little of the end says less than the start. */
  return kept < last.length ? `${last.slice(0, Math.max(kept - 1, 0))}…` : `…${text.slice(-kept)}`;
}

/** The whole name, whose parameters and start give way when room is short. @param {string} name */
function nameLabel(name, depth = 0) {
  const text = showName(name);
  const [head, last, rest] = splitName(text);
  const label = make(
    "span",
    { class: "label", title: text },
    head && make("span", { class: "head" }, head),
    make("span", {}, last),
    rest && make("span", { class: "rest" }, rest),
  );
  if (depth) label.style.paddingLeft = `${Math.min(depth, 12) * 12}px`;
  return label;
}

/** With what the host did not keep. @param {Tagged} call */
function showTag({ tag, tag_cut, tag_replaced }) {
  return `${showName(tag ?? "")}${tag_cut ? "… (cut)" : ""}${tag_replaced ? " (replaced another)" : ""}`;
}

/** @param {Tagged | undefined} call */
function tagLabel(call) {
  return call?.tag && make("span", { class: "tag" }, showTag(call));
}

/** Whether the search finds one of the texts. @param {...(string | null | undefined)} texts */
function isFound(...texts) {
  const search = searchText().toUpperCase();
  return !search || texts.some((text) => text?.toUpperCase().includes(search));
}
