// Everything on the page but the grid: failures, gaps, histories, notes, and tests that are not cells.
// `wanted` is the test that a link asks for. It is drawn whatever the filter says.

const LONG_BATCH = 200;
const BLOCKING_BATCH = 50;
// For what stands between the blocking failures and the grid.
const SHORT_BATCH = 10;
// The rest is one click away, in the test's own panel.
const MAX_SYMPTOMS = 3;
const MAX_MESSAGE = 600;
// These name the baseline's tests. One of the same name in this run is another test.
const BASELINE_NOTES = ["removed", "dropped"];
// This one names cases.
const RAN_NOWHERE = "ran_nowhere";

const clipped = (text) => message(text.length > MAX_MESSAGE ? `${text.slice(0, MAX_MESSAGE)}…` : text);

function drawFailure(test) {
  const { symptoms, stage, place, evidence, evidence_url } = test.failure;
  const further = symptoms.length - MAX_SYMPTOMS;
  const reason = link(evidence, evidence_url);
  const remarks = [
    further > 0 && counted(further, "more finding"),
    symptoms.length && reason,
    stage && `first appears in ${stage}`,
    link(place || (test.url && "its log"), test.url),
  ];
  return [
    el("div", { class: "title" }, testLink(test), " ", el("span", { class: `badge ${tone(test)}` }, classTitle(test))),
    // With no finding, as when a cell lost its graphs, the evidence is what went wrong.
    symptoms.length ? symptoms.slice(0, MAX_SYMPTOMS).map(clipped) : el("div", { class: "message" }, reason),
    el("small", {}, joined(remarks, " · ")),
  ];
}

function drawFailures(title, blocks, size) {
  const all = data.tests.filter((test) => test.failure?.blocks === blocks);
  const shown = all.filter((test) => test.matches);
  return all.length && [heading(title, shown.length, all.length), list(shown, drawFailure, size)];
}

function drawHistoryRow(row) {
  const cells = testsByCase.get(row.case).filter((test) => test.cell.device === row.device && test.cell.torch);
  cells.sort((one, other) => one.platform - other.platform);
  const releases = (mode) => cells.filter((test) => test.cell.mode === mode);
  const release = (test) => badge(test, el("small", {}, data.platforms[test.platform].environment), jobTag(test));
  return [
    el("div", { class: "title" }, el("span", { class: "name" }, breakable(row.case)), " ",
      el("b", {}, `${row.modes.join(", ")}: ${row.summary}`)),
    row.modes.map((mode) => el("div", {}, el("small", {}, `${mode}-${row.device} `), releases(mode).map(release))),
    row.details.map(message),
  ];
}

function drawHistory(title, changed) {
  const inRow = (row, { cell }) => cell.device === row.device && row.modes.includes(cell.mode);
  const all = data.history.filter((row) => row.changed === changed);
  const shown = all.filter((row) => testsByCase.get(row.case).some((test) => test.matches && inRow(row, test)));
  return shown.length && [heading(title, shown.length, all.length), list(shown, drawHistoryRow, SHORT_BATCH)];
}

function drawOthers(wanted) {
  const all = data.tests.filter((test) => !test.cell);
  const shown = all.filter((test) => test.matches || test === wanted);
  const draw = (test) => {
    const said = test.findings?.[0].message ?? test.reason;
    const job = test.job !== test.id && test.job;
    return [badge(test), el("div", {}, el("span", { class: "name" }, breakable(test.id)),
      job && el("small", {}, " ", job), said && clipped(said))];
  };
  const title = testsByCase.size ? "Other tests and jobs" : "Tests and jobs";
  const isWanted = (test) => test === wanted;
  return shown.length && [heading(title, shown.length, all.length), list(shown, draw, LONG_BATCH, isWanted)];
}

// A name stays plain unless `find` gives exactly one test for it.
function drawNames(names, find) {
  const draw = (name) => {
    const tests = find(name);
    return tests?.length === 1 ? testLink(tests[0], name) : el("span", { class: "name" }, name);
  };
  return list(names, draw, LONG_BATCH);
}

function drawGaps() {
  const find = (id) => testsById.get(id).filter((test) => test.verdict === NEVER_RAN);
  const draw = (gap) => [
    el("div", { class: "title" }, el("span", { class: `badge ${gap.blocks ? "blocks" : "warn"}` }, gap.title), " ",
      el("span", { class: "text" }, joined([link(gap.name || (gap.url && "Log"), gap.url), gap.reason], ": "))),
    el("small", {}, gap.meaning),
    gap.tests.length && folded("Never ran", () => drawNames(gap.tests, find)),
  ];
  const count = data.gaps.length;
  return count && [heading("Missing from this run", count, count), list(data.gaps, draw, BLOCKING_BATCH)];
}

function testsInNote(kind, name) {
  if (BASELINE_NOTES.includes(kind)) return [];
  return (kind === RAN_NOWHERE ? testsByCase.get(name) : testsById.get(name) ?? cellsByLabelledId.get(name)) ?? [];
}

function drawNotes({ kind, title, count, meaning, notes }) {
  const find = (name) => {
    const tests = testsInNote(kind, name);
    return kind === RAN_NOWHERE ? tests.slice(0, 1) : tests;
  };
  const drawNote = (note) => {
    const text = el("span", { class: "text" }, link(note.text || "Tests", note.url));
    return note.names.length ? folded([text, ` (${note.names.length})`], () => drawNames(note.names, find)) : text;
  };
  const plain = notes.length === 1 && !notes[0].text;
  const section = folded([el("b", {}, title), ` (${count}): ${meaning}`], () =>
    plain ? drawNames(notes[0].names, find) : list(notes, drawNote, LONG_BATCH));
  section.open = data.open_notes.includes(kind);
  return section;
}
