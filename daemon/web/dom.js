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

/** `key` finds it again after a redraw. @param {string} key @param {Child} text @param {() => void} [action] */
function textButton(key, text, action, className = "plain") {
  const button = make("button", { class: className, "data-key": key }, text);
  button.onclick = action ?? null;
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

/** Asking for the selection lays out all that has changed, so it is kept. @type {Range | null} */
let selectedRange = null;

function noteSelection() {
  const selection = getSelection();
  selectedRange = selection && !selection.isCollapsed ? selection.getRangeAt(0) : null;
}

/** @param {Node} node */
function isSelected(node) {
  return Boolean(selectedRange?.intersectsNode(node));
}

/** @param {Node} node */
function keyOf(node) {
  return `${node.nodeName} ${node instanceof Element ? node.getAttribute("data-key") : ""}`;
}

/** Gives the node that is to stay. @param {Node} old @param {Node} wanted */
function patch(old, wanted) {
  if (old instanceof Text && old.data !== wanted.nodeValue && !isSelected(old))
    old.data = wanted.nodeValue ?? "";
  if (!(old instanceof HTMLElement && wanted instanceof HTMLElement))
    return old instanceof Text ? old : wanted;
  for (const name of new Set([...old.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (value === old.getAttribute(name)) continue;
    /* The content security policy forbids setting that attribute. */
    if (name === "style") old.style.cssText = wanted.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  old.onclick = wanted.onclick;
  old.onscroll = wanted.onscroll;
  patchChildren(old, [...wanted.childNodes]);
  return old;
}

/** @param {Element} parent @param {Node[]} wanted */
function patchChildren(parent, wanted) {
  /** @type {Map<string, Node[]>} */
  const olds = new Map();
  for (const node of [...parent.childNodes].reverse()) {
    if (!olds.get(keyOf(node))?.push(node)) olds.set(keyOf(node), [node]);
  }
  const nodes = new Set(
    wanted.map((node) => {
      const old = olds.get(keyOf(node))?.pop();
      return old ? patch(old, node) : node;
    }),
  );
  for (const node of [...parent.childNodes]) if (!nodes.has(node)) node.remove();
  let next = parent.firstChild;
  /* A node that is moved loses the focus and the selection, so the others move around it. */
  for (const node of nodes) {
    if (
      node === next ||
      (node.parentNode === parent && (node.contains(document.activeElement) || isSelected(node)))
    )
      next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * Changes what a part holds in place, which keeps its focus, scrolling and selected text. Of
 * handlers, only `onclick` and `onscroll` are renewed.
 * @param {string} id @param {...Child} children
 */
function fill(id, ...children) {
  patchChildren(byId(id), [...make("div", {}, ...children).childNodes]);
}

/** The same, and hides the part if that leaves it empty. @param {string} id @param {...Child} children */
function fillOrHide(id, ...children) {
  fill(id, ...children);
  byId(id).hidden = !children.some(Boolean);
}

/** @param {string} id @param {Map<string, string>} choices @param {string} value */
function fillSelect(id, choices, value) {
  const select = byId(id);
  /* Changing the options would close the list under the user's hand. */
  if (select.textContent !== [...choices.values()].join(""))
    select.replaceChildren(...[...choices].map(([choice, text]) => new Option(text, choice)));
  select.value = value;
}

/** @param {string} id @param {(input: HTMLInputElement) => void} action */
function on(id, action, event = "change") {
  byId(id).addEventListener(event, (happening) => {
    if (event === "submit") happening.preventDefault();
    action(byId(id));
  });
}
