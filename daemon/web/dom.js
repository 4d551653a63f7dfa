/* Builds elements, whose text is only ever text. */

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Attributes */

/**
 * @template {Element} Made
 * @param {Made} element @param {Attributes} attributes @param {Child[]} children
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value || value === 0) element.setAttribute(name, String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @param {string} tag @param {Attributes} [attributes] @param {...Child} children */
function make(tag, attributes = {}, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

/** @param {string} tag @param {Attributes} [attributes] @param {...Child} children */
function draw(tag, attributes = {}, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLInputElement} */ (document.getElementById(id));
}

/** `key` finds it again after a redraw. @param {string} key @param {string} text @param {() => void} [action] */
function textButton(key, text, action) {
  const button = make("button", { class: "plain", "data-key": key, title: text }, text);
  if (action) button.addEventListener("click", action);
  return button;
}

/** Our own words, with `code` between backticks. @param {string} text */
function advice(text, className = "empty") {
  return make(
    "p",
    { class: className },
    ...text.split("`").map((part, i) => (i % 2 ? make("code", {}, part) : part)),
  );
}

/** Replaces what a part holds, and keeps its focus and its scrolling. @param {string} id @param {...Child} children */
function fill(id, ...children) {
  const part = byId(id);
  const key =
    part.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  const tops = [...part.querySelectorAll(".scroll")].map((box) => box.scrollTop);
  part.replaceChildren();
  dress(part, {}, children);
  part.querySelectorAll(".scroll").forEach((box, i) => (box.scrollTop = tops[i] ?? 0));
  const again =
    key &&
    [...part.querySelectorAll("[data-key]")].find((at) => at.getAttribute("data-key") === key);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
}
