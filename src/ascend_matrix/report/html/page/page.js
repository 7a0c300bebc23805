// The lists of the page itself. Each is drawn from its filter, whose values the address holds.
const byId = (id) => document.getElementById(id);
const filterOf = (scope, state) =>
  Object.fromEntries(["text", "row", "variant", "word"].map((name) => [name, state[`${scope}.${name}`]]));

// `key` names a list in the address, and `scope` names its filter there.
const LISTS = [];

function addList(id, key, scope, list) {
  if (byId(id)) LISTS.push({ key, scope, draw: (filter) => byId(id).replaceChildren(list(key, filter)) });
}

function addTable(id, noun, items, textOf, drawRow) {
  function draw({ text }) {
    const fitting = items.filter((item) => holdsAll(wordsOf(text), textOf(item)));
    const [body, below] = ["tbody", ".pager"].map((part) => byId(id).querySelector(part));
    below.replaceChildren(...pager(id, body, fitting, drawRow, { size: 15, noun }));
  }
  if (byId(id)) LISTS.push({ key: id, scope: id, draw });
}

const rowsOf = (id) => [...document.querySelectorAll(`#${id} tbody tr`)];
const rowText = (row) => `${row.textContent} ${row.dataset.words ?? ""}`;
addTable("features", "feature", rowsOf("features"), rowText, (row) => row);
addTable("accuracy", "function", rowsOf("accuracy"), rowText, (row) => row);
addTable("kernels", "kernel", [...kernels.rows.keys()], kernelText, kernelRow);
addList("blocker-list", "blockers", "", (key) =>
  changeList(key, blockers, { size: 40, noun: "blocker", tone: "fail" }),
);
addList("warning-list", "warnings", "", (key) => changeList(key, warnings, { noun: "warning", tone: "warning" }));
addList("change-list", "changes", "find", (key, criteria) =>
  changeList(key, selectChanges(criteria), { criteria, size: 10, noun: "change" }),
);
addList("finding-list", "findings", "findings", selectFindings);
addList("test-list", "tests", "find", (key, filter) => resultList(key, select(filter)));

function drawLists(state) {
  for (const field of document.querySelectorAll(".filters [name]")) {
    if (field.value !== (state[field.name] ?? "")) field.value = state[field.name] ?? "";
  }
  for (const list of LISTS) {
    const filter = filterOf(list.scope, state);
    // A list that stays as it is keeps the link to which the focus returns when the panel closes.
    if (JSON.stringify(filter) !== list.filter || state[`${list.key}.shown`] > shownOf[list.key]) list.draw(filter);
    list.filter = JSON.stringify(filter);
  }
  hintAtWideTables();
}

function hintAtWideTables() {
  for (const box of document.querySelectorAll(".scroll")) {
    const wide = box.firstElementChild.offsetWidth > box.clientWidth + 1;
    box.classList.toggle("wide", wide);
    box.previousElementSibling.hidden = !wide;
  }
}

function show(state) {
  drawLists(state);
  drawPanel(panelPlace(state));
  restorePosition(state);
}

function onFilter({ target, currentTarget }) {
  remember({ [target.name]: target.value });
  for (const { key, scope } of LISTS) if (target.name.startsWith(scope + ".")) remember({ [`${key}.shown`]: "" });
  // The changes above may shrink, and the field that is being typed in must stay where it is.
  const top = currentTarget.getBoundingClientRect().top;
  drawLists(address());
  scrollBy(0, currentTarget.getBoundingClientRect().top - top);
}

const options = new Map([
  ...[...CHANGE_KINDS].map((kind) => [kind, spaced(kind)]),
  ...URGENCY.map((word) => [word, word]),
  ...Object.entries(MARKS).filter(([mark]) => results.some((result) => result.marks.includes(mark))),
]);
for (const menu of document.getElementsByName("find.word"))
  menu.append(...[...options].map(([value, text]) => new Option(text, value)));
for (const form of document.forms) {
  form.oninput = onFilter;
  form.onsubmit = (event) => event.preventDefault();
}
for (const heading of document.querySelectorAll("section > h2")) heading.tabIndex = -1;
addEventListener("resize", hintAtWideTables);
followAddress();
