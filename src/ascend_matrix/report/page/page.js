// The lists of the page itself. Each is drawn from its filter, whose values the address holds.
const byId = (id) => document.getElementById(id);
const filterOf = (scope, state) =>
  Object.fromEntries(["text", "row", "variant", "word"].map((name) => [name, state[`${scope}.${name}`]]));

function table(id, items, textOf, draw, noun) {
  const [body, below] = ["tbody", ".pager"].map((part) => byId(id).querySelector(part));
  return ({ text }) =>
    below.replaceChildren(
      ...pager(
        id,
        body,
        items.filter((item) => holdsAll(wordsOf(text), textOf(item))),
        draw,
        { size: 15, noun },
      ),
    );
}
const drawnTable = (id, noun) =>
  table(
    id,
    [...byId(id).querySelectorAll("tbody tr")],
    (row) => row.cells[0].textContent,
    (row) => row,
    noun,
  );

function kernelTable() {
  const columns = Object.keys(rows).filter((row) => rows[row].cells.some((index) => cells[index].tests.length));
  const textOf = (number) =>
    ["name", "place", "constants", "tests"].map((field) => kernels.rows[number][field]).join(" ");
  return table("kernels", [...kernels.rows.keys()], textOf, (number) => kernelRow(number, columns), "kernel");
}

function selectFindings({ text }) {
  return [...findings.keys()].filter((number) =>
    holdsAll(wordsOf(text), ["cause", "keyLine", "reach"].map((field) => findings[number][field]).join(" ")),
  );
}

// By the id of its element: a list's key in the address, its filter, and what makes the function that draws it.
const into = (id, list) => (filter) => byId(id).replaceChildren(list(filter));
const LISTS = Object.entries({
  "blocker-list": [
    "blockers",
    "",
    (id) => into(id, () => changeList("blockers", blockers, { size: 40, noun: "blocker" })),
  ],
  "warning-list": ["warnings", "", (id) => into(id, () => changeList("warnings", warnings, { noun: "warning" }))],
  "change-list": [
    "changes",
    "find",
    (id) =>
      into(id, (criteria) => changeList("changes", selectChanges(criteria), { criteria, size: 10, noun: "change" })),
  ],
  "finding-list": [
    "findings",
    "findings",
    (id) => into(id, (filter) => findingList("findings", selectFindings(filter), {}, 12)),
  ],
  "test-list": ["tests", "find", (id) => into(id, (filter) => resultList("tests", select(filter)))],
  features: ["features", "features", (id) => drawnTable(id, "feature")],
  accuracy: ["accuracy", "accuracy", (id) => drawnTable(id, "function")],
  kernels: ["kernels", "kernels", kernelTable],
})
  .filter(([id]) => byId(id))
  .map(([id, [key, scope, make]]) => ({ key, scope, draw: make(id) }));

function drawLists(state) {
  for (const field of document.querySelectorAll(".filters [name]")) {
    if (field.value !== (state[field.name] ?? "")) field.value = state[field.name] ?? "";
  }
  for (const list of LISTS) {
    const filter = filterOf(list.scope, state);
    // A list that stays as it is keeps the link to which the focus returns when the panel closes.
    const wanted = JSON.stringify([filter, state[`${list.key}.shown`]]);
    if (wanted !== list.drawn) list.draw(filter);
    list.drawn = wanted;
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
  const unpaged = LISTS.filter((list) => target.name.startsWith(list.scope + ".")).map((list) => [
    `${list.key}.shown`,
    "",
  ]);
  remember({ [target.name]: target.value, ...Object.fromEntries(unpaged) });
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
