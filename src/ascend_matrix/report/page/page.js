"use strict";
// Browsing from cell to finding to test to log. All text enters the page as text nodes, never as markup.
const { cells, tests, results, findings } = JSON.parse(document.getElementById("data").textContent);
const PAGE_SIZE = 25;
const URGENCY = ["unexpected", "flaky", "known", "fixed", "compiled", "unavailable", "skipped", "passed"];

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const link = (place, ...children) => element("a", { href: "#" + new URLSearchParams(place) }, ...children);
const tag = (word, text = word) => element("span", { className: "tag " + word }, text);
const title = (text) => element("h2", { id: "panel-title" }, text);
const summary = (...children) => element("p", { className: "summary" }, ...children);
const section = (heading, content) => (content ? [element("h3", {}, heading), content] : []);
const folded = (heading, content) => content && element("details", {}, element("summary", {}, heading), content);
const block = (heading, text) => section(heading, text && element("pre", {}, text));
const cellName = (cell) => `${cell.stack} / ${cell.variant}`;
const logLink = (cell) => cell.log && element("a", { href: cell.log }, "pytest log");

function facts(pairs) {
  const rows = pairs.filter(([, value]) => value).flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return rows.length ? element("dl", {}, rows) : null;
}

// Each criterion is decided once for a cell, a test or a distinct result, so that a search of 400,000 stays quick.
function select({ cell, row, variant, test, feature, finding, word, text = "" }) {
  const needle = text.trim().toLowerCase();
  const holds = (wanted, value) => !wanted || wanted === String(value);
  const testFits = tests.map((one) => holds(test, one.id) && holds(feature, one.feature));
  const resultFits = results.map((one) => holds(finding, one.finding) && holds(word, one.word));
  const inTest = tests.map((one) => `${one.id} ${one.feature}`.toLowerCase().includes(needle));
  const inResult = results.map((one) => one.message.toLowerCase().includes(needle));
  const urgency = results.map((one) => Math.max(URGENCY.indexOf(one.word), 0));
  const groups = URGENCY.map(() => []);
  cells.forEach((one, index) => {
    if (!holds(cell, index) || !holds(row, one.row) || !holds(variant, one.variant)) return;
    one.tests.forEach((name, position) => {
      const result = one.results[position];
      if (testFits[name] && resultFits[result] && (inTest[name] || inResult[result])) {
        groups[urgency[result]].push([index, name, result]);
      }
    });
  });
  return [].concat(...groups);
}

function resultRow([index, name, number]) {
  const result = results[number];
  return element("li", {}, link(
    { cell: index, test: tests[name].id },
    tag(result.word),
    element("code", {}, tests[name].id),
    element("small", {}, cellName(cells[index])),
    result.message && element("small", {}, result.message.slice(0, 300)),
  ));
}

function resultList(criteria) {
  const matches = select(criteria);
  const list = element("ul", { className: "results" });
  const more = element("button", { type: "button", onclick: () => extend(4 * PAGE_SIZE) }, "Show more");
  function extend(count) {
    list.append(...matches.slice(list.children.length, list.children.length + count).map(resultRow));
    more.hidden = list.children.length === matches.length;
  }
  extend(PAGE_SIZE);
  const count = `${matches.length.toLocaleString("en")} result${matches.length === 1 ? "" : "s"}`;
  return element("div", {}, element("p", { className: "soft", role: "status" }, count), list, more);
}

function findingCard(number, cell) {
  const finding = findings[number];
  const head = element("span", {}, tag(finding.verdict), " ", element("small", {}, finding.reach));
  const card = link({ cell, finding: number }, head, element("b", {}, finding.cause), element("code", {}, finding.keyLine));
  return Object.assign(card, { className: "finding card" });
}

function cellView(place) {
  const cell = cells[place.cell];
  const cards = findings.flatMap((one, number) => (one.cells.includes(Number(place.cell)) ? findingCard(number, place.cell) : []));
  const counts = cell.counts.map(([word, count]) => Object.assign(link({ cell: place.cell, word }, `${count} ${word}`), { className: "tag " + word }));
  const evidence = element("span", { className: "evidence " + cell.evidence }, cell.evidence);
  return [
    title(cellName(cell)),
    summary(tag(cell.status), evidence, element("i", {}, cell.remarks.join(", ")), logLink(cell)),
    element("p", {}, cell.reason),
    summary(counts),
    section("Findings", cards.length && element("div", { className: "findings" }, cards)),
    block("Run it again", cell.rerun),
    section("Provenance", facts(cell.facts)),
    folded("Installed packages", facts(cell.packages)),
    folded("Checks", facts(cell.checks)),
    section("Tests", cell.tests.length && resultList(place)),
  ];
}

function findingView(place) {
  const finding = findings[place.finding];
  return [
    title(finding.cause),
    summary(tag(finding.verdict), finding.reach),
    block("Key line", finding.keyLine),
    facts([["Whose fault", finding.fault], ["Remedy", finding.remedy]]),
    block("Run it again", finding.rerun),
    section("Tests", resultList(place)),
  ];
}

function testView(place) {
  const [match] = select(place);
  if (!match) return [title(place.test), element("p", {}, "This run has no such test.")];
  const [index, name, number] = match;
  const cell = cells[index];
  const result = results[number];
  return [
    title(place.test),
    summary(tag(result.word), link({ cell: index }, cellName(cell)), logLink(cell)),
    facts([["Feature", tests[name].feature], ...result.facts]),
    block("Message", result.message),
    block("Traceback", result.detail),
    block("Run it again", cell.rerun && `${cell.rerun} -- ${tests[name].word}`),
    section("Finding", result.finding !== null && findingCard(result.finding, index)),
    section("In every cell", resultList({ test: place.test })),
  ];
}

function viewOf(place) {
  if (place.test) return ["Test", testView];
  if (findings[place.finding]) return ["Finding", findingView];
  if (place.feature || place.word) return ["Tests", () => [title(place.feature || place.word), resultList(place)]];
  return cells[place.cell] ? ["Cell", cellView] : [];
}

// The address holds what the panel shows, so that Back works and a link can be shared.
const panel = document.getElementById("panel");
function route() {
  const place = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const [name, view] = viewOf(place);
  if (!view) return panel.close();
  const parent = name !== "Cell" && cells[place.cell] ? [link({ cell: place.cell }, "Cell")] : [];
  document.getElementById("trail").replaceChildren(...parent, element("b", {}, name));
  document.getElementById("panel-body").replaceChildren(...view(place).flat().filter(Boolean));
  if (!panel.open) panel.showModal();
  panel.scrollTop = 0;
}
function closePanel() {
  history.pushState(null, "", location.pathname + location.search);
  panel.close();
}
document.getElementById("close").onclick = closePanel;
panel.oncancel = closePanel;
panel.addEventListener("click", (event) => event.target === panel && closePanel());
addEventListener("hashchange", route);
route();

function filterRows(form) {
  const needle = form.text.value.trim().toLowerCase();
  for (const row of form.parentElement.querySelectorAll("tr[data-name]")) {
    row.hidden = needle ? !row.dataset.name.toLowerCase().includes(needle) : "minor" in row.dataset && !form.all.checked;
  }
}
function filterTests(form) {
  document.getElementById("test-list").replaceChildren(resultList(Object.fromEntries(new FormData(form))));
}
for (const form of document.forms) {
  const apply = form.parentElement.id === "tests" ? filterTests : filterRows;
  form.oninput = () => apply(form);
  form.onsubmit = (event) => event.preventDefault();
  apply(form);
}
