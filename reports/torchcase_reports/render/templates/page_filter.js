// Which tests match the search box and the toggles.

// A test must have one of the chosen values in each group that has any.
const GROUPS = {
  verdict: (test) => [test.verdict],
  class: (test) => present([test.failure?.class]),
  mark: marksOf,
};
// These would match nearly everything, or are not on show.
const NOT_SEARCHED = new Set(["rerun", "url", "evidence_url", "anchor", "symptom", "aspect"]);
const VERDICT_REMARKS = { flaky: "on a retry", fixed: BUG_GONE };

// The box and the toggles are drawn from this, and never read otherwise, so they cannot fall out of step.
const emptyFilter = () => ({ text: "", verdict: [], class: [], mark: [] });
let filter = emptyFilter();
const toggles = [];

function collectTexts(record, texts) {
  for (const name in record) {
    const value = record[name];
    if (NOT_SEARCHED.has(name)) continue;
    if (typeof value === "string") texts.push(value);
    else if (typeof value === "object") collectTexts(value, texts);
  }
}

// The titles of the collapsed sections that list each test.
let sectionsOf;

function indexSections() {
  const index = new Map();
  for (const { kind, title, notes } of data.notes) {
    for (const name of notes.flatMap((note) => note.names)) {
      for (const test of testsInNote(kind, name)) addTo(index, test, title);
    }
  }
  return index;
}

// What the page says of a test in words of its own, which the results do not hold.
function printedWords(test) {
  const { failure, verdict } = test;
  const stages = (test.cell?.findings ?? []).filter((finding) => finding.stage);
  return present([
    data.totalled_as[verdict],
    VERDICT_REMARKS[verdict],
    classTitle(test),
    failure && (failure.blocks ? "blocking failures" : "unrelated failures"),
    stages.map((finding) => `first appears in ${data.stages[finding.stage]}`),
    marksOf(test).map((field) => MARKS[field].title),
    platformTitle(test),
    (sectionsOf ??= indexSections()).get(test),
  ]);
}

function searchText(test) {
  const texts = printedWords(test);
  collectTexts(test, texts);
  return texts.join("\n").toLowerCase();
}

// A value with no toggle, as after a reload onto another run, would hide tests unseen.
function setFilter(change) {
  filter = { ...filter, ...change };
  for (const group of Object.keys(GROUPS)) {
    filter[group] = filter[group].filter((value) => toggles.some((one) => one.group === group && one.value === value));
  }
  applyFilter();
}

function applyFilter() {
  const words = present(filter.text.toLowerCase().split(/\s+/));
  const groups = Object.keys(GROUPS).filter((group) => filter[group].length);
  let count = 0;
  for (const test of data.tests) {
    test.matches =
      groups.every((group) => GROUPS[group](test).some((value) => filter[group].includes(value))) &&
      words.every((word) => (test.searchText ??= searchText(test)).includes(word));
    if (test.matches) count += 1;
  }
  // Setting the same text again would move the caret.
  if (byId("search").value !== filter.text) byId("search").value = filter.text;
  for (const { node, group, value } of toggles) node.setAttribute("aria-pressed", filter[group].includes(value));
  const active = words.length > 0 || groups.length > 0;
  byId("shown").textContent = active ? `${count} of ${data.tests.length} match` : "";
  byId("clear").hidden = !active;
}

function drawToggles(onChange) {
  const classTone = (class_) => tone(data.tests.find((test) => test.failure?.class === class_));
  const markTitle = (field) => `${MARKS[field].sign} ${MARKS[field].title}`;
  const choices = {
    class: { values: Object.keys(data.classes), title: (class_) => data.classes[class_], tone: classTone },
    verdict: { values: Object.keys(TONES), title: (verdict) => verdict, tone: (verdict) => TONES[verdict] },
    mark: { values: Object.keys(MARKS), title: markTitle, tone: () => "" },
  };
  for (const [group, choice] of Object.entries(choices)) {
    const counts = new Map();
    for (const value of data.tests.flatMap(GROUPS[group])) counts.set(value, (counts.get(value) ?? 0) + 1);
    for (const value of choice.values.filter((one) => counts.has(one))) {
      const node = button(`${choice.title(value)} ${counts.get(value)}`, () => {
        const chosen = filter[group];
        onChange({ [group]: chosen.includes(value) ? chosen.filter((one) => one !== value) : [...chosen, value] });
      });
      node.className = choice.tone(value);
      toggles.push({ node, group, value });
      byId("toggles").append(node);
    }
  }
}
