// Choosing among the results, findings, changes and kernels, and a row for each.
const { cells, tests, results, findings, rows, marks: MARKS, caveats, changes, blockers, warnings, kernels } = JSON.parse(
  document.getElementById("data").textContent,
);
const URGENCY = ["unexpected", "flaky", "known", "fixed", "compiled", "unavailable", "skipped", "passed"];
const CHANGE_KINDS = new Set(changes.map((change) => change.kind));

const cellName = (index) => `${rows[cells[index].row].label} / ${cells[index].variant}`;
const holds = (wanted, value) => !wanted || wanted === String(value);
const cellFits = (index, { cell, row, variant }) =>
  holds(cell, index) && holds(row, cells[index].row) && holds(variant, cells[index].variant);
const changesOf = (index, test) => changes.filter((change) => change.test === test && change.cells.includes(index));

const markText = (mark) => MARKS[mark] ?? mark;
const resultText = ({ word, marks, message, facts }) =>
  [word, ...marks.map(markText), message, ...facts.map(([, fact]) => fact)].join(" ");

// Each criterion is decided once for a test or a distinct result, so that a search of 400,000 stays quick.
// A match is [cell, test, result].
function select(criteria, ids = null) {
  const among = ids && new Set(ids);
  const { test, feature, finding, word, text } = criteria;
  const words = wordsOf(text).slice(0, 30);
  const found = (haystack) => words.reduce((bits, one, index) => bits | (haystack.includes(one) << index), 0);
  const everyWord = 2 ** words.length - 1;
  const inTest = tests.map((one) => found(`${one.id} ${one.feature}`.toLowerCase()));
  const inResult = results.map((one) => words.length && found(resultText(one).toLowerCase()));
  const testFits = tests.map(
    (one) => holds(test, one.id) && holds(feature, one.feature) && (!among || among.has(one.id)),
  );
  const resultFits = results.map((one) => holds(finding, one.finding));
  const hasWord = results.map((one) => holds(word, one.word) || one.marks.includes(word));
  const changed = cells.map(() => new Set());
  for (const change of changes)
    if (change.kind === word) change.cells.forEach((index) => changed[index].add(change.test));
  const urgency = results.map((one) => Math.max(URGENCY.indexOf(one.word), 0));
  const groups = URGENCY.map(() => []);
  for (const index of Object.values(rows)
    .flatMap((row) => row.cells)
    .filter((one) => cellFits(one, criteria))) {
    const inCell = found(`${cells[index].variant} ${cells[index].variables}`.toLowerCase());
    cells[index].tests.forEach((name, position) => {
      const result = cells[index].results[position];
      if (!testFits[name] || !resultFits[result] || (inCell | inTest[name] | inResult[result]) !== everyWord) return;
      if (hasWord[result] || changed[index].has(tests[name].id))
        groups[urgency[result]].push([index, name, result]);
    });
  }
  return [].concat(...groups);
}

function resultRow([index, name, number]) {
  const { word, message, marks } = results[number];
  const place = [cellName(index), ...marks.map(markText)].join(", ");
  const { id } = tests[name];
  return element("li", link({ cell: index, test: id }, tag(word), code(id), small(place), small(message.slice(0, 300))));
}

const resultList = (key, matches) => pagedList(key, element("ul.results"), matches, resultRow);

// In a cell, a finding is told by that cell's tests alone.
function findingCard(number, place = {}) {
  const { verdict, layer, reach, cause } = findings[number];
  const here = "cell" in place && cells[place.cell].results.filter((result) => results[result].finding === number);
  const keyLine = results[here?.[0]]?.keyLine || findings[number].keyLine;
  const extent = small(here?.length ? `${plural(here.length, "test")} in this cell` : reach);
  const head = element("span", tag(verdict), " ", layer && element("span.evidence", layer), " ", extent);
  return link({ ...place, finding: number }, { className: "finding card" }, head, element("b", cause), code(keyLine));
}

// `placeOf` gives the cell in which a finding is to be told, if there is one.
function findingList(key, numbers, placeOf, size = 100) {
  const heading = (number) => findings[number]?.heading;
  const draw = (number, previous) => [
    heading(number) !== heading(previous) && element("h3", heading(number)),
    findingCard(number, placeOf(number)),
  ];
  return pagedList(key, element("div.findings"), numbers, draw, { size, noun: "finding" });
}

function selectFindings(key, { text, row }) {
  const cellOf = (number) => rows[row]?.cells.find((index) => findings[number].cells.includes(index));
  const textOf = ({ verdict, layer, heading, cause, keyLine, reach, facts, code: kernel, words }) =>
    [verdict, layer, heading, cause, keyLine, reach, ...[...facts, ...kernel].map(([, fact]) => fact), words].join(" ");
  const fits = (number) => (!row || cellOf(number) !== undefined) && holdsAll(wordsOf(text), textOf(findings[number]));
  return findingList(key, [...findings.keys()].filter(fits), (number) => (row ? { cell: cellOf(number) } : {}), 12);
}

function selectChanges(criteria) {
  const words = wordsOf(criteria.text);
  const withWord = cells.map(() => new Set());
  for (const [index, name] of criteria.word ? select({ word: criteria.word }) : []) withWord[index].add(tests[name].id);
  return changes.filter((change) => {
    const fitting = change.cells.filter((index) => cellFits(index, criteria));
    if ((criteria.row || criteria.variant) && !fitting.length) return false;
    const isKind = CHANGE_KINDS.has(criteria.word) || !criteria.word;
    if (isKind ? !holds(criteria.word, change.kind) : !fitting.some((index) => withWord[index].has(change.test)))
      return false;
    return holdsAll(words, [spaced(change.label), change.test, change.message, change.before, change.after].join(" "));
  });
}

const sides = ({ before, after }) => facts(Object.entries({ Before: before, After: after }), "dl.sides");

function changeRow(change, { criteria = {}, tone = change.kind }) {
  const fitting = change.cells.filter((index) => cellFits(index, criteria));
  const where = [...fitting.map(cellName), ...change.absent];
  const place = { ...(fitting.length && { cell: fitting[0] }), ...(change.test && { test: change.test }) };
  const subject = change.test ? code(change.test) : where[0];
  return element(
    "li",
    tag(tone, spaced(change.label)),
    element(
      "div",
      subject && (Object.keys(place).length ? link(place, subject) : subject),
      paragraph(change.message, " ", small(where.length > 1 ? `in ${where.length} cells` : change.test && where[0])),
      sides(change),
      !change.test && fitting.slice(1).map((index) => paragraph(link({ cell: index }, cellName(index)))),
      !change.test && small(change.absent.slice(fitting.length ? 0 : 1).join(", ")),
    ),
  );
}

const changeList = (key, items, options) =>
  pagedList(key, element("ul.changes"), items, (change) => changeRow(change, options), options);

const bufferShare = ({ bits, capacity }) =>
  bits && (capacity ? `${Math.ceil((100 * bits) / capacity)}%` : `${figure(bits)} bits`);

const MEASURED_ROWS = Object.keys(rows).filter((row) => rows[row].cells.some((index) => cells[index].tests.length));

function kernelText(number) {
  const { name, place, constants, tests: ids, builds } = kernels.rows[number];
  return `${name} ${place} ${constants} ${ids} ${builds.flatMap((build) => build.phrases)}`;
}

function kernelRow(number) {
  const kernel = kernels.rows[number];
  const onRow = (row) => {
    // A refusal under any variant is shown, and otherwise the build of the row's first variant.
    const builds = rows[row].cells.flatMap((index) => kernel.builds.filter((build) => build.cells.includes(index)));
    const build = builds.find((one) => !one.accepted) ?? builds[0];
    if (!build) return element("td");
    const { bits, capacity } = build;
    const meter = bits && capacity && element("meter", { max: capacity, high: 0.9 * capacity, optimum: 0, value: bits });
    const state = build.accepted ? meter || small(build.unchecked ? "lowered only" : "accepted") : tag("refused");
    const changed = build.changes.map((change) => element("div.changed", change));
    return element("td", state, " ", small(bufferShare(build)), changed);
  };
  const name = link({ kernel: kernel.address }, code(kernel.name));
  const details = [kernel.constants, kernel.tests[0]].map((text) => element("div", small(text)));
  return element("tr", element("th", { scope: "row" }, name, " ", small(kernel.place), details), MEASURED_ROWS.map(onRow));
}
