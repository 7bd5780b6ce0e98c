// The tests, the link that each one has, and the badge that stands for it.

const data = JSON.parse(byId("data").textContent);
const NEVER_RAN = "never ran";
const BUG_GONE = "bug gone: run bless";
// Worst first.
const TONES = {
  fail: "bad", error: "bad", fixed: "bad", [NEVER_RAN]: "absent", flaky: "warn",
  known: "known", pass: "good", skipped: "quiet", unsupported: "quiet",
};
// What weakens a cell's verdict, by the field that holds it.
const MARKS = {
  warnings: { sign: "⚠", title: "warning" },
  not_compared: { sign: "◐", title: "not compared" },
  ignored: { sign: "⊘", title: "ignored check" },
};

const anchors = new Map();
const testsById = new Map();
const testsByCase = new Map();
// As the notes name a cell in a run with several labels.
const cellsByLabelledId = new Map();

function addTo(groups, key, value) {
  if (!groups.has(key)) groups.set(key, []);
  groups.get(key).push(value);
}

// A case with `params` has a row for each combination, which its cells' ids end in.
function programOf({ id, cell }) {
  return cell.case + id.slice(`${cell.case}::${cell.mode}-${cell.device}`.length);
}

// People keep these links, so the way that an anchor is made must not change.
function indexTests() {
  for (const test of data.tests) {
    const label = test.verdict === NEVER_RAN ? "never-ran" : test.cell?.label;
    let anchor = label ? `${test.id}@${label}` : test.id;
    if (anchors.has(anchor)) anchor += `@${present([test.cell?.torch, test.job]).join(" ")}`;
    if (anchors.has(anchor)) anchor += `@${anchors.size}`;
    test.anchor = anchor;
    anchors.set(anchor, test);
    addTo(testsById, test.id, test);
    if (!test.cell) continue;
    addTo(testsByCase, programOf(test), test);
    addTo(cellsByLabelledId, `${test.id} (${test.cell.label ?? "default"})`, test);
  }
}

// An id without its label, or a case's path alone, stands for the first of its tests: a failure, if there is one.
function findTest(anchor) {
  const exact = anchors.get(anchor) ?? anchors.get(anchor.replace(/@default$/, ""));
  return exact ?? (testsById.get(anchor) ?? testsByCase.get(anchor))?.[0]
    ?? data.tests.find((test) => test.cell?.case === anchor);
}

function hash(test) {
  return "#" + encodeURIComponent(test.anchor.toWellFormed()).replace(/%(2F|3A|40)/g, decodeURIComponent);
}

const testLink = (test, text = test.id) => el("a", { class: "name", href: hash(test) }, breakable(text));
const marksOf = (test) => Object.keys(MARKS).filter((field) => test.cell?.[field]);
const classTitle = (test) => test.failure && data.classes[test.failure.class];

function tone(test) {
  if (test.failure) return test.failure.blocks ? "blocks" : "warn";
  return TONES[test.verdict];
}

function platformTitle(test) {
  const platform = data.platforms[test.platform];
  return platform ? present([platform.environment, platform.device]).join(" · ") : "";
}

// A cell that lost its graphs blocks although its verdict is `pass`, and must not read as a pass.
function badgeWords(test) {
  const class_ = test.failure?.class.replaceAll("_", " ");
  if (class_ && ["pass", "known"].includes(test.verdict)) return [classTitle(test).toLowerCase()];
  return class_ && class_ !== test.verdict ? [test.verdict, class_] : [test.verdict];
}

// `before` and `after` tell it from its neighbours, where no heading does.
function badge(test, before, after) {
  const marks = marksOf(test).map((field) => MARKS[field]);
  const [word, class_] = badgeWords(test);
  const about = present([test.id, platformTitle(test), test.job, word, class_, marks.map((mark) => mark.title)]);
  const attributes = { class: classes("badge", tone(test), !test.matches && "faded"), href: hash(test) };
  const parts = [
    before,
    el("span", { class: "verdict" }, present([word, marks.map((mark) => mark.sign)]).join(" ")),
    class_ && el("small", {}, class_),
    after,
  ];
  return el("a", { ...attributes, title: about.join(", "), "aria-label": about.join(", ") }, joined(parts, " "));
}

// Names the job, if another job ran the same cell in the same environment.
function jobTag(test) {
  const shared = testsById.get(test.id).some((other) => other.platform === test.platform && other.job !== test.job);
  return shared && el("small", { class: "job" }, test.job || "unnamed job");
}
