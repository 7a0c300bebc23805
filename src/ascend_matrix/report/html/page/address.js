// The address holds all that the reader chose, so that Back restores it and a link can be shared.
// A key with a dot is the state of a part of the page, such as "tests.shown". The others say what the panel shows.
const panel = document.getElementById("panel");
const SCROLLERS = { page: document.scrollingElement, panel };
const FOLDS = { page: document.querySelector("main"), panel };

const address = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
const pick = (state, keep) => Object.fromEntries(Object.entries(state).filter(([key]) => keep(key)));
const isSection = (key) => document.getElementById(key)?.matches("section");
const panelPlace = (state) => pick(state, (key) => !key.includes(".") && !isSection(key));
const pageState = (state) => pick(state, (key) => key.includes(".") && !key.startsWith("panel."));

function addressOf(state) {
  const hash = String(new URLSearchParams(Object.entries(state).filter(([, value]) => value !== "")));
  return location.pathname + location.search + (hash && "#" + hash);
}

function remember(changes) {
  history.replaceState(null, "", addressOf({ ...address(), ...changes }));
}

function rememberPosition() {
  const changes = {};
  for (const name of panel.open ? ["page", "panel"] : ["page"]) {
    const folds = [...FOLDS[name].querySelectorAll("details")];
    changes[`${name}.open`] = folds.flatMap((fold, index) => (fold.open ? index : [])).join(".");
    changes[`${name}.y`] = Math.round(SCROLLERS[name].scrollTop) || "";
  }
  remember(changes);
}

function restorePosition(state) {
  for (const name of ["page", "panel"]) {
    const open = (state[`${name}.open`] ?? "").split(".");
    FOLDS[name].querySelectorAll("details").forEach((fold, index) => (fold.open = open.includes(String(index))));
    SCROLLERS[name].scrollTop = Number(state[`${name}.y`] ?? 0);
  }
  const section = Object.keys(state).find(isSection);
  if (section) {
    const heading = document.getElementById(section).querySelector("h2");
    heading.focus({ preventScroll: true });
    heading.parentElement.scrollIntoView();
  }
}

// Change what the panel shows, or go to a section, and keep the rest of the page as it is.
function go(place) {
  const state = { ...place, ...pageState(address()) };
  history.pushState(null, "", addressOf(state));
  show(state);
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
  addEventListener("popstate", () => show(address()));
  show(address());
}
