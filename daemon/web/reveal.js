/* Scrolls to what a choice or a search has brought up. A refresh scrolls nothing. */

/* A panel with less than this in the window is out of sight. */
const LEAST_SEEN_PX = 120;

/** Each panel, by the part of the state that opens it. @type {Partial<Record<StateKey, string>>} */
const PANELS = { scope: "scope", pick: "sample", call: "timeline", thread: "chosen-thread" };

/** What has been scrolled to. @type {State} */
let revealed = {};

/** @param {HTMLElement} panel */
function revealPanel(panel) {
  const { top, bottom } = panel.getBoundingClientRect();
  if (top > innerHeight - LEAST_SEEN_PX || bottom < LEAST_SEEN_PX)
    panel.scrollIntoView({ block: "nearest" });
}

/** Lists have only matches, so they go to their start; stacks go to the first frame that is one. */
function revealMatches() {
  for (const list of byId(`view-${viewName()}`).querySelectorAll(".scroll")) {
    const frame = list.querySelector(".found");
    list.scrollTop = 0;
    if (frame)
      list.scrollTop = frame.getBoundingClientRect().top - list.getBoundingClientRect().top;
  }
}

/** A row that is picked again shows its panel again. */
function forgetPanels() {
  revealed = { search: revealed.search };
}

function revealChanges() {
  for (const [key, id] of /** @type {[StateKey, string][]} */ (Object.entries(PANELS))) {
    if (state[key] && state[key] !== revealed[key] && byId(id).checkVisibility())
      revealPanel(byId(id));
  }
  if (state.search !== revealed.search) revealMatches();
  revealed = state;
}
