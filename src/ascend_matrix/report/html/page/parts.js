// Pieces of the page. All text enters it as text nodes, never as markup.
// `selector` is a tag with its classes, such as "div.card". A plain object among the children holds properties.
function element(selector, ...children) {
  const [name, ...classes] = selector.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes);
  for (const child of children.flat(Infinity).filter(Boolean))
    child.constructor === Object ? Object.assign(node, child) : node.append(child);
  return node;
}

const spaced = (word) => word.replaceAll("_", " ");
const figure = (number) => number.toLocaleString("en");
const plural = (count, noun) => `${figure(count)} ${noun}${count === 1 ? "" : "s"}`;
const link = (place, ...children) => element("a", { href: "#" + new URLSearchParams(place) }, ...children);
const tag = (word, text = spaced(word)) => element("span", { className: "tag " + word.replaceAll(" ", "_") }, text);
const small = (text) => text && element("small", text);
const code = (text) => text && element("code", text);
// Our sentences put code between backticks.
const prose = (text) => text.split("`").map((part, index) => (index % 2 ? code(part) : part));
const outside = (address, text) => element("a", { href: address, rel: "noreferrer" }, text);
const paragraph = (...children) => element("p", ...children);
const summary = (...children) => element("p.summary", children);
const section = (heading, content) => (content ? [element("h3", heading), content] : []);
const folded = (heading, content) => content && element("details", element("summary", heading), content);
const block = (heading, text) => section(heading, text && element("pre", text));

function facts(pairs, selector = "dl") {
  const rows = pairs
    .filter(([, value]) => value)
    .map(([name, value]) => [element("dt", name), element("dd", value)]);
  return rows.length ? element(selector, rows) : null;
}

function copyable(text, ...tools) {
  const pre = element("pre", text);
  const button = element("button", { type: "button", ariaLive: "polite" }, "Copy");
  button.onclick = () => {
    // navigator.clipboard is missing on a page that a lab serves over plain HTTP.
    getSelection().selectAllChildren(pre);
    button.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
  };
  return element("div.copyable", pre, element("div", button, tools));
}

const command = (heading, text) => section(heading, text && copyable(text));

function diffBlock(text) {
  const tones = { "+": "added", "-": "removed", "@": "soft" };
  const line = (one) => element("span", { className: tones[one[0]] ?? "" }, one + "\n");
  return element("pre.diff", text.split("\n").map(line));
}

// By a list's key, how many of its items are drawn.
const shownOf = {};

// Draws the first `size` items into `list`, and more on request. Returns the count and the button.
function pager(key, list, items, draw, { size = 25, noun = "result" } = {}) {
  const status = element("span", { className: "soft", role: "status" }, plural(items.length, noun));
  const more = element("button", { type: "button" }, "Show more");
  function extend(count) {
    const start = shownOf[key];
    const fresh = items
      .slice(start, count)
      .flatMap((item, offset) => draw(item, items[start + offset - 1]))
      .filter(Boolean);
    list.append(...fresh);
    shownOf[key] = Math.min(count, items.length);
    more.hidden = shownOf[key] === items.length;
    return fresh;
  }
  more.onclick = () => {
    const links = extend(shownOf[key] + 4 * size).map((node) => (node.href ? node : node.querySelector("a")));
    remember({ [`${key}.shown`]: shownOf[key] });
    links.find(Boolean)?.focus({ preventScroll: true });
  };
  list.replaceChildren();
  shownOf[key] = 0;
  extend(Math.max(Number(address()[`${key}.shown`]) || 0, size));
  return [status, more];
}

function pagedList(key, list, items, draw, options) {
  const [status, more] = pager(key, list, items, draw, options);
  return element("div", paragraph(status), list, more);
}

// A search finds what holds each of its words, in any order.
const wordsOf = (text = "") => text.toLowerCase().split(/\s+/).filter(Boolean);
const holdsAll = (words, text) => words.every((word) => text.toLowerCase().includes(word));
