// The address holds all that the reader chose, so that Back restores it and a link can be shared.
// How far the page is scrolled and what is unfolded mean nothing in a link, so only the history holds them.
// A key with a dot is the state of a part of the page, such as "tests.shown". The others name a section, or what the panel shows.
const panel = document.getElementById("panel");
const SCROLLERS = { page: document.scrollingElement, panel };
const FOLDS = { page: document.querySelector("main"), panel };

const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const pick = (state, keep) => Object.fromEntries(Object.entries(state).filter(([key]) => keep(key)));
const isSection = (key) => document.getElementById(key)?.matches("section");
const panelPlace = (state) => pick(state, (key) => !key.includes(".") && !isSection(key));
const pageState = (state) => pick(state, (key) => key.includes(".") && !key.startsWith("panel."));

function addressOf(state) {
  const chosen = String(new URLSearchParams(Object.entries(state).filter(([, value]) => value !== "")));
  const hash = [Object.keys(state).find(isSection), chosen].filter(Boolean).join("&");
  return location.pathname + location.search + (hash && "#" + hash);
}

function remember(changes) {
  history.replaceState(history.state, "", addressOf({ ...address(), ...changes }));
}

function rememberPosition() {
  const position = {};
  for (const name of panel.open ? ["page", "panel"] : ["page"]) {
    const open = [...FOLDS[name].querySelectorAll("details")].map((fold) => fold.open);
    position[name] = { open, y: SCROLLERS[name].scrollTop };
  }
  history.replaceState(position, "");
}

function restorePosition(state) {
  for (const name of ["page", "panel"]) {
    const { open = [], y = 0 } = history.state?.[name] ?? {};
    FOLDS[name].querySelectorAll("details").forEach((fold, index) => (fold.open = Boolean(open[index])));
    SCROLLERS[name].scrollTop = y;
  }
  const section = Object.keys(state).find(isSection);
  if (section && history.state?.page?.y === undefined) {
    const heading = document.getElementById(section).querySelector("h2");
    heading.focus({ preventScroll: true });
    heading.parentElement.scrollIntoView();
  }
}

// Change what the panel shows, or go to a section, and keep the rest of the page as it is.
function go(place) {
  const state = { ...place, ...pageState(address()) };
  const page = history.state?.page;
  history.pushState({ page: Object.keys(place).some(isSection) ? { open: page?.open } : page }, "", addressOf(state));
  show(state);
}

// A browser scrolls only to what is outside the window, and a sticky header covers what is just inside.
function uncover(target) {
  if (target === document.body || target.closest("nav, thead, .panel-bar")) return;
  const name = panel.contains(target) ? "panel" : "page";
  const covers = [document.querySelector(name === "panel" ? ".panel-bar" : "nav"), target.closest("table")?.tHead];
  const bottom = Math.max(...covers.map((one) => one?.getBoundingClientRect().bottom ?? 0));
  const hidden = bottom - target.getBoundingClientRect().top;
  if (hidden > 0) SCROLLERS[name].scrollTop -= hidden + 8;
}

function followAddress() {
  history.scrollRestoration = "manual";
  let timer;
  const soon = () => {
    clearTimeout(timer);
    timer = setTimeout(rememberPosition, 300);
  };
  addEventListener("scroll", soon, true);
  addEventListener("toggle", soon, true);
  addEventListener("click", (event) => {
    const anchor = event.target.closest("a[href]");
    if (!anchor || event.ctrlKey || event.metaKey || event.shiftKey) return;
    rememberPosition();
    if (!anchor.getAttribute("href").startsWith("#")) return;
    event.preventDefault();
    go(Object.fromEntries(new URLSearchParams(anchor.hash.slice(1))));
  });
  addEventListener("keydown", ({ key }) => key === "Tab" && requestAnimationFrame(() => uncover(document.activeElement)));
  addEventListener("popstate", () => show(address()));
  show(address());
}
