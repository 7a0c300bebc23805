// The side panel: from stack to cell to finding to test to kernel and log. A view gives null for an unknown address.
const title = (text) => element("h2", { id: "panel-title", tabIndex: -1 }, text);
const evidence = (cell) => element("span", { className: "evidence " + cell.evidence }, cell.evidence);
const findingsIn = (indices) =>
  [...findings.keys()].filter((number) => indices.some((index) => findings[number].cells.includes(index)));

function rerun(index, name) {
  const cell = cells[index];
  const words = name === undefined ? cell.arguments : `${tests[name].word} ${cell.options}`.trim();
  return cell.rerun && cell.rerun + (words && ` -- ${words}`);
}

function kernelLinks(index, test) {
  const fits = (one) => one.tests.includes(test) && one.builds.some((build) => build.cells.includes(index));
  const line = (one) => paragraph(link({ cell: index, kernel: one.address }, code(one.name)), " ", small(one.constants));
  const compiled = kernels.rows.filter(fits);
  return section("Kernels", compiled.length && element("div", compiled.map(line)));
}

const logLinks = ({ logs }, test = "") =>
  logs.map((log, turn) =>
    element("a", { href: `${log}#${encodeURIComponent(test)}` }, turn ? `log of rerun ${turn}` : "pytest log"),
  );

function choices(indices, current, name, place = {}) {
  const choice = (index) =>
    index === current ? element("b.chip", name(index)) : link({ ...place, cell: index }, { className: "chip" }, name(index));
  return summary(indices.map(choice));
}

function note({ severity, message, remedy, sources }) {
  const source = (text, index) =>
    /^https?:\/\//.test(text) ? outside(text, `[${index + 1}]`) : small(text);
  const cited = sources.map((one, index) => [" ", source(one, index)]);
  const text = element("p.note." + severity, message, cited);
  return [text, remedy.length && copyable(remedy.join("\n"))];
}

function stackView(place) {
  const row = rows[place.stack];
  if (!row) return null;
  const found = findingsIn(row.cells.slice(0, 1));
  return [
    title(row.label),
    paragraph(tag(row.verdict), " ", evidence(row), " ", row.reason),
    facts([...row.flags, ...row.facts]),
    command("Install it", row.install),
    section("Warnings, and what the vendor declares", row.notes.length && element("div", row.notes.map(note))),
    section(
      "Cells",
      choices(row.cells, null, (index) => cells[index].variant),
    ),
    section(
      `Findings under ${cells[row.cells[0]].variant}`,
      found.length && findingList("panel.findings", found, () => ({ cell: row.cells[0] })),
    ),
  ];
}

function cellView(place) {
  const index = Number(place.cell);
  const cell = cells[index];
  const found = findingsIn([index]);
  const counts = cell.counts.map(([word, count]) =>
    link({ cell: index, word }, { className: "tag " + word }, `${count} ${word}`),
  );
  const { words, tests: differing = [] } = cell.contrast ?? {};
  return [
    title(cellName(index)),
    choices(rows[cell.row].cells, index, (other) => cells[other].variant),
    summary(tag(cell.status), evidence(cell), counts, element("i", cell.remarks.join(", ")), logLinks(cell)),
    !(cell.status === "partial" && counts.length) && paragraph(cell.reason),
    section(
      `Against ${cells[rows[cell.row].cells[0]].variant}: ${words}`,
      differing.length && resultList("panel.contrast", select(place, differing)),
    ),
    command("Run it again", rerun(index)),
    section("Findings", found.length && findingList("panel.findings", found, () => ({ cell: index }))),
    section("Provenance", facts([["Status", cell.reason], ...cell.facts])),
    folded("Installed packages", facts(cell.packages)),
    folded("Checks", facts(cell.checks)),
    section("Tests", cell.tests.length && resultList("panel.tests", select(place))),
  ];
}

const OF_A_FINDING = ["Objection", "At fault", "Passes in", "Layer", "Measured", "Bound", "Warnings"];
const NAMES_IN_A_KERNEL =
  "`x`, `y` and `z` are loaded values, and `M`, `N` and `K` are the sizes of their blocks. A last line that is a value is stored.";

function findingView(place) {
  const finding = findings[place.finding];
  const matches = finding ? select(place) : [];
  const index = Number(place.cell ?? matches[0]?.[0] ?? finding?.cells[0]);
  if (!finding?.cells.includes(index)) return null;
  const [, name, number] = matches.find(([cell]) => cell === index) ?? [];
  const own = results[number]?.facts.filter(([fact]) => OF_A_FINDING.includes(fact)) ?? [];
  const sources = finding.sources.map((address) => element("div", outside(address, address)));
  return [
    title(finding.cause),
    summary(tag(finding.verdict), `${finding.heading}: ${finding.reach}`),
    facts([...finding.facts.map(([fact, text]) => [fact, prose(text)]), ["Confirmed by", sources.length && sources]]),
    finding.code.map(([heading, text]) => block(heading, text)),
    finding.code.length && paragraph(small(prose(NAMES_IN_A_KERNEL))),
    block(`The error in ${cellName(index)}`, results[number]?.message || results[number]?.keyLine || finding.keyLine),
    facts(own),
    kernelLinks(index, tests[name]?.id),
    command(`Run it again in ${cellName(index)}`, rerun(index, name)),
    finding.cells.length > 1 &&
      folded(
        `Choose another of its ${finding.cells.length} cells`,
        choices(finding.cells, index, cellName, { finding: place.finding }),
      ),
    section("Tests", matches.length && resultList("panel.tests", matches)),
  ];
}

function changeView(change) {
  const heading = change.ir && `The IR of ${change.ir.kernel} first differs in ${change.ir.stage}`;
  return [
    summary(tag(change.kind, spaced(change.label)), change.message),
    sides(change),
    section(heading, change.ir && diffBlock(change.ir.diff)),
  ];
}

function testView(place) {
  const [match] = select(place);
  if (!match) {
    const gone = changes.filter((change) => change.test === place.test);
    return gone.length ? [title(place.test), gone.map(changeView)] : null;
  }
  const [index, name, number] = match;
  const result = results[number];
  return [
    title(place.test),
    summary(
      tag(result.word),
      link({ cell: index }, cellName(index)),
      evidence(cells[index]),
      logLinks(cells[index], place.test),
    ),
    changesOf(index, place.test).map(changeView),
    facts([["Feature", tests[name].feature], ...result.facts]),
    block("Message", result.message),
    block("Traceback", result.detail),
    command("Run it again", rerun(index, name)),
    kernelLinks(index, place.test),
    section("Finding", result.finding !== null && findingCard(result.finding, { cell: index })),
    section("In every cell", resultList("panel.tests", select({ test: place.test }))),
  ];
}

function stage([file, digest]) {
  const save = element(
    "a",
    { href: "data:text/plain;charset=utf-8," + encodeURIComponent(kernels.texts[digest]), download: file },
    "Save",
  );
  return folded(file, copyable(kernels.texts[digest], save));
}

const buildView = (build) =>
  element(
    "div.card.build",
    summary(!build.accepted && tag("refused"), small(build.cells.map(cellName).join("; "))),
    build.phrases.map((phrase) => paragraph(phrase)),
    Object.entries(build.stages).map(stage),
  );

function kernelView(place) {
  const kernel = kernels.rows.find((one) => one.address === place.kernel);
  const builds = kernel?.builds.filter((build) => !place.cell || build.cells.includes(Number(place.cell)));
  if (!builds?.length) return null;
  const own = select({ cell: place.cell }, kernel.tests);
  return [
    title(kernel.name),
    facts([
      ["Place", kernel.place],
      ["Constants", kernel.constants],
      ["Signature", kernel.signature],
    ]),
    builds.map(buildView),
    builds.length < kernel.builds.length && paragraph(link({ kernel: place.kernel }, "This kernel in every cell")),
    command(
      "Run this in the results folder to save its stages",
      own.length && `ascend-matrix kernels . --test=${tests[own[0][1]].word} --export=kernel`,
    ),
    section("Tests", own.length && resultList("panel.tests", own)),
  ];
}

function listView(place) {
  const matches = select(place, place.caveat && (caveats[place.word]?.[place.caveat] ?? []));
  return matches.length
    ? [title(place.feature ?? MARKS[place.word] ?? spaced(place.word)), resultList("panel.tests", matches)]
    : null;
}

const VIEWS = [
  ["test", "Test", testView],
  ["kernel", "Kernel", kernelView],
  ["finding", "Finding", findingView],
  ["feature", "Tests", listView],
  ["word", "Tests", listView],
  ["cell", "Cell", cellView],
  ["stack", "Stack", stackView],
];
const isNumber = (value) => value === undefined || /^(0|[1-9]\d*)$/.test(value);

function drawPanel(place) {
  if (!Object.keys(place).length) return panel.close();
  const [, name, view] = VIEWS.find(([key]) => place[key]) ?? [];
  const cell = cells[place.cell];
  const sound =
    [place.cell, place.finding, place.stack, place.caveat].every(isNumber) &&
    (cell || !("cell" in place));
  const content = sound && view?.(place);
  const above =
    content && cell ? [link({ stack: cell.row }, "Stack"), name !== "Cell" && link({ cell: place.cell }, "Cell")] : [];
  const unknown = [
    title("Nothing is at this address"),
    paragraph("The link may be mistyped, or may belong to the report of another run."),
    element("pre", "#" + new URLSearchParams(place)),
  ];
  document
    .getElementById("trail")
    .replaceChildren(...above.filter(Boolean), element("b", content ? name : "Not found"));
  document.getElementById("panel-body").replaceChildren(...(content || unknown).flat(Infinity).filter(Boolean));
  if (!panel.open) panel.showModal();
  // The link that had the focus is gone, and the focus would fall out of the panel with it.
  document.getElementById("panel-title").focus({ preventScroll: true });
}

function closePanel(event) {
  event.preventDefault();
  rememberPosition();
  go({});
}

// A selection that is dragged out of the panel ends in a click on the backdrop too.
let pressedBackdrop = false;
panel.onpointerdown = (event) => (pressedBackdrop = event.target === panel);
panel.addEventListener(
  "click",
  (event) =>
    pressedBackdrop &&
    event.target === panel &&
    event.clientX < panel.getBoundingClientRect().left &&
    closePanel(event),
);
panel.oncancel = document.getElementById("close").onclick = closePanel;
