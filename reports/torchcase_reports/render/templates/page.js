// Starts the page, and keeps it in step with the address, the browser's history and the keyboard.

// A fragment that names nothing leaves the page where it is; an empty one would scroll to the top.
const CLOSED = "-";
const THEME_KEY = "torchcase-theme";
// As in page.css: up to this width the panel covers the page.
const panelCoversPage = matchMedia("(max-width: 800px)");

let selected;
// The link on the page that stands for the selected test. Focus goes back to it.
let returnTo;
// Where the focus was before it entered the panel.
let cameFrom;

function linksTo(test) {
  const href = hash(test);
  const links = [...document.querySelectorAll("main a[href^='#']")];
  return links.filter((node) => node.getAttribute("href") === href && node.checkVisibility());
}

function markSelected() {
  for (const node of document.querySelectorAll("main [aria-current]")) node.removeAttribute("aria-current");
  const links = selected ? linksTo(selected) : [];
  for (const node of links) node.setAttribute("aria-current", "true");
  if (selected && !links.includes(returnTo)) returnTo = links[0];
}

function drawResults(wanted) {
  const showIdle = () => changeFilter({ verdict: IDLE_VERDICTS });
  fill("blocking", drawFailures("Blocking failures", true, BLOCKING_BATCH));
  fill("history", drawHistory("Changed between releases", true));
  fill("unrelated", drawFailures("Unrelated failures", false, SHORT_BATCH));
  fill("grid", drawGrid(wanted, showIdle));
  fill("others", drawOthers(wanted));
  fill("cost", drawCosts());
  fill("steady", drawHistory("Unchanged between releases", false));
  fitGrid();
  markSelected();
}

// Each entry in the browser's history keeps its filter, so Back and a reload restore it.
function rememberFilter() {
  try {
    history.replaceState({ filter }, "");
  } catch {
    // Safari limits how often this may be called.
  }
}

function changeFilter(change) {
  const focused = document.activeElement;
  setFilter(change);
  rememberFilter();
  drawResults();
  if (!focused.checkVisibility()) byId("search").focus();
}

function fragment() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash.slice(1); // A link that was cut in the middle of an escape.
  }
}

function fitPanel() {
  document.querySelector("main").inert = Boolean(selected) && panelCoversPage.matches;
  if (selected && panelCoversPage.matches && !byId("detail").contains(document.activeElement)) byId("detail").focus();
}

function closePanel() {
  location.hash = CLOSED;
}

// The panel changes the width of the rest, and the link that was clicked should stay at its height.
function holdingStill(node, change) {
  const top = () => (node?.isConnected ? node.getBoundingClientRect().top : 0);
  const before = top();
  change();
  scrollBy(0, top() - before);
}

function showSelected() {
  const anchor = fragment();
  const focused = document.activeElement;
  const focusNeedsHome = focused.closest("#detail, #dead-link") || (selected && focused === document.body);
  const named = anchor !== "" && anchor !== CLOSED;
  selected = named ? findTest(anchor) : undefined;
  const dead = named && !selected;
  byId("dead-link").hidden = !dead;
  fill("dead-link", dead && ["This run has no test named ", el("code", {}, anchor), "."]);
  holdingStill(returnTo, () => {
    byId("detail").hidden = !selected;
    fill("detail", selected && drawDetail(selected, closePanel));
    fitPanel();
    fitGrid();
  });
  if (selected && !linksTo(selected).length) drawResults(selected);
  markSelected();
  if (selected) {
    returnTo?.scrollIntoView({ block: "nearest" });
    byId("detail").scrollTop = 0;
    byId("detail").focus({ preventScroll: true });
    cameFrom = returnTo;
  } else if (dead) {
    byId("dead-link").focus();
  } else if (focusNeedsHome) {
    (returnTo?.isConnected ? returnTo : byId("search")).focus();
  }
}

function followHistory() {
  const stored = history.state?.filter;
  if (stored && JSON.stringify(stored) !== JSON.stringify(filter)) changeFilter(stored);
  rememberFilter();
  showSelected();
  // The browser restores its own scroll position after this event, wherever the focus is.
  requestAnimationFrame(() => document.querySelector("main :focus")?.scrollIntoView({ block: "nearest" }));
}

function onEscape(event) {
  if (event.key !== "Escape" || event.isComposing) return;
  // Some browsers would empty the search box too, without saying so.
  event.preventDefault();
  if (selected) closePanel();
  else if (event.target === byId("search")) changeFilter({ text: "" });
}

// The panel comes last in the document, but Shift+Tab should lead back to the link that opened it.
function onPanelKey(event) {
  const isLeaving = event.key === "Tab" && event.shiftKey && event.target === byId("detail");
  if (!isLeaving || !cameFrom?.isConnected || panelCoversPage.matches) return;
  event.preventDefault();
  cameFrom.focus();
}

function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null; // A sandboxed page has no storage.
  }
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
  withStorage((storage) => storage.setItem(THEME_KEY, root.theme));
}

document.documentElement.dataset.theme = withStorage((storage) => storage.getItem(THEME_KEY)) ?? "";
indexTests();
drawToggles(changeFilter);
fill("gaps", drawGaps());
fill("notes", data.notes.map(drawNotes));
changeFilter(history.state?.filter);
showSelected();

byId("search").addEventListener("input", (event) => changeFilter({ text: event.target.value }));
byId("clear").addEventListener("click", () => changeFilter(emptyFilter()));
byId("theme").addEventListener("click", switchTheme);
document.querySelector("main").addEventListener("click", (event) => {
  returnTo = event.target.closest("a[href^='#']") ?? returnTo;
});
byId("detail").addEventListener("keydown", onPanelKey);
byId("detail").addEventListener("focusin", (event) => {
  if (event.relatedTarget?.closest("main")) cameFrom = event.relatedTarget;
});
// Unlike `hashchange`, this also fires between two entries that differ only in their filter.
addEventListener("popstate", followHistory);
addEventListener("keydown", onEscape);
addEventListener("resize", fitGrid);
panelCoversPage.addEventListener("change", fitPanel);
