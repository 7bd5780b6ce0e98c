"use strict";
// Results are untrusted: they reach the page only as text nodes, and as links to web addresses.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const VERDICTS = ["fail", "error", "fixed", "flaky", "known", "pass", "skipped", "unsupported"];
// Items drawn at a time, so that a large run opens as quickly as a small one.
const BATCH = 200;

const chosen = { verdict: new Set(), class: new Set() };
const anchors = new Map();
const rows = new Map();

function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value) node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter(Boolean));
  return node;
}

const link = (text, url) => (/^https?:\/\//.test(url ?? "") ? el("a", { href: url, rel: "noreferrer" }, text) : text);

function inBatches(parent, items, draw) {
  let drawn = 0;
  const more = el("button", { type: "button", class: "more", onclick: () => extend(5 * BATCH) });
  function extend(count) {
    parent.append(...items.slice(drawn, drawn + count).map(draw));
    drawn += count;
    more.hidden = drawn >= items.length;
    more.textContent = `Show more (${items.length - drawn} left)`;
  }
  extend(BATCH);
  return more;
}

function table(head, items, draw) {
  const body = el("tbody", {});
  const more = inBatches(body, items, draw);
  return [el("div", { class: "scroll" }, el("table", {}, el("thead", {}, head), body)), more];
}

const headings = (...names) => el("tr", {}, names.map((name) => el("th", { scope: "col" }, name)));

function list(items, draw) {
  const node = el("ul", {});
  return [node, inBatches(node, items, (item) => el("li", {}, draw(item)))];
}

function folded(summary, build) {
  const node = el("details", {}, el("summary", {}, summary));
  node.addEventListener("toggle", () => node.append(...build()), { once: true });
  return node;
}

function index() {
  for (const test of data.tests) {
    const label = test.cell?.label ? `@${test.cell.label}` : "";
    let anchor = test.id + label;
    if (anchors.has(anchor)) anchor += `@${[test.cell?.torch, test.job].filter(Boolean).join(" ")}`;
    if (anchors.has(anchor)) anchor += `@${anchors.size}`;
    anchors.set((test.anchor = anchor), test);
    if (!test.cell) continue;
    if (!rows.has(test.cell.case)) rows.set(test.cell.case, []);
    rows.get(test.cell.case).push(test);
  }
}

function searchText(test) {
  const cell = test.cell ?? test;
  const findings = (cell.findings ?? []).flatMap((finding) => [finding.check, finding.message, finding.stage]);
  const words = [test.id, test.job, cell.title, cell.label, cell.torch, cell.reason];
  return [words, cell.tags, cell.issues, cell.warnings, findings].flat().join(" ").toLowerCase();
}

function hash(test) {
  return "#" + encodeURIComponent(test.anchor).replace(/%(2F|3A|40)/g, decodeURIComponent);
}

function badge(test) {
  const classes = ["badge", test.class ?? test.verdict, test.blocks && "blocks", !test.shown && "faded"];
  const warning = test.cell?.warnings ? " ⚠" : "";
  const class_ = test.class && test.class !== test.verdict ? ` · ${test.class.replace("_", " ")}` : "";
  const attributes = { class: classes.filter(Boolean).join(" "), href: hash(test), title: test.id };
  return el("a", attributes, test.verdict + class_ + warning);
}

function drawGrid() {
  const shown = [...rows].filter(([, tests]) => tests.some((test) => test.shown));
  if (!shown.length) return [];
  const used = new Set(shown.flatMap(([, tests]) => tests.map((test) => test.column)));
  const groups = [];
  const columns = data.columns.flatMap((column, place) => {
    if (!used.has(place)) return [];
    const title = [column.environment, column.device].filter(Boolean).join(" · ");
    const edge = groups.at(-1)?.title !== title;
    if (edge) groups.push({ title, span: 0 });
    groups.at(-1).span += 1;
    return [{ place, mode: column.mode, class: edge ? "edge" : "" }];
  });
  const head = [
    el("tr", {}, el("th", { rowspan: 2, class: "corner", scope: "col" }, "Case"),
      groups.map((group) => el("th", { colspan: group.span, class: "edge", scope: "colgroup" }, group.title))),
    el("tr", {}, columns.map((column) => el("th", { class: column.class, scope: "col" }, column.mode))),
  ];
  return table(head, shown, ([name, tests]) =>
    el("tr", {}, el("th", { scope: "row" }, name, el("small", {}, tests[0].cell.title)),
      columns.map((column) =>
        el("td", { class: column.class }, tests.filter((test) => test.column === column.place).map(badge)))));
}

function drawOthers() {
  const shown = data.tests.filter((test) => !test.cell && test.shown);
  if (!shown.length) return [];
  const draw = (test) =>
    el("tr", {}, el("th", { scope: "row" }, test.id, el("small", {}, test.job !== test.id && test.job)),
      el("td", {}, badge(test)), el("td", {}, (test.findings?.[0].message ?? test.reason ?? "").slice(0, 200)));
  return [el("h2", {}, rows.size ? "Other tests and jobs" : "Tests and jobs"),
    ...table(headings("Name", "Verdict", "Message"), shown, draw)];
}

function drawHistory() {
  const shown = data.history.filter((row) => rows.get(row.case).some((test) => test.shown));
  if (!shown.length) return [];
  const draw = (row) =>
    el("tr", {}, el("th", { scope: "row" }, row.case), el("td", {}, `${row.modes.join(", ")} (${row.device})`),
      el("td", {}, el("b", {}, row.summary), row.details.map((line) => el("div", {}, line))));
  return [el("h2", {}, "History across releases"), ...table(headings("Case", "Modes", "History"), shown, draw)];
}

function applyFilters() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  let count = 0;
  for (const test of data.tests) {
    test.shown =
      Object.entries(chosen).every(([field, values]) => !values.size || values.has(test[field])) &&
      words.every((word) => (test.text ??= searchText(test)).includes(word));
    count += test.shown;
  }
  byId("shown").textContent = count === data.tests.length ? "" : `${count} of ${data.tests.length} match`;
  byId("grid").replaceChildren(...drawGrid());
  byId("others").replaceChildren(...drawOthers());
  byId("history").replaceChildren(...drawHistory());
  markSelected();
}

function drawToggles(parent, field, titles) {
  for (const [value, title] of titles) {
    const count = data.tests.filter((test) => test[field] === value).length;
    const onclick = ({ currentTarget }) => {
      if (!chosen[field].delete(value)) chosen[field].add(value);
      currentTarget.setAttribute("aria-pressed", chosen[field].has(value));
      applyFilters();
    };
    const attributes = { type: "button", class: value, "aria-pressed": "false", onclick };
    if (count) parent.append(el("button", attributes, `${title} ${count}`));
  }
}

function drawNotes() {
  const name = (text) => el("code", {}, text);
  for (const gap of data.gaps) {
    byId("gaps").append(el("div", { class: gap.blocks ? "gap blocks" : "gap" }, el("b", {}, gap.title), " ",
      link(gap.name, gap.url), gap.name && gap.reason && ": ", gap.reason,
      gap.tests.length && folded("Cells", () => list(gap.tests, name))));
  }
  const draw = (note) => folded(`${note.text || "Tests"} (${note.names.length})`, () => list(note.names, name));
  for (const group of data.notes) {
    const plain = group.notes.length === 1 && !group.notes[0].text;
    byId("notes").append(folded([el("b", {}, group.title), ` (${group.count}): ${group.meaning}`], () =>
      plain ? list(group.notes[0].names, name) : list(group.notes, draw)));
  }
}

function drawFinding(finding) {
  const remarks = [finding.known && "known", finding.stage && `first appears in ${finding.stage}`].filter(Boolean);
  return [
    el("p", {}, el("b", {}, finding.check), remarks.length && el("small", {}, ` (${remarks.join("; ")})`),
      el("br", {}), el("code", {}, finding.message)),
    finding.detail && el("pre", {}, finding.detail),
  ];
}

function issueLink(issue) {
  const short = /^([\w.-]+\/[\w.-]+)#(\d+)$/.exec(issue);
  return link(issue, short ? `https://github.com/${short[1]}/issues/${short[2]}` : issue);
}

function facts(test) {
  const cell = test.cell ?? {};
  const label = cell.label ?? "default";
  const matching = data.environments.filter((one) => one.label === label && one.torch === cell.torch);
  const machine = (field) => [...new Set(matching.map((one) => one[field]).filter(Boolean))].join(" or ");
  return [
    ["Job", link(test.job, test.url)], ["Label", cell.label], ["torch", cell.torch], ["Device", cell.device],
    ["Python", machine("python")], ["Platform", machine("platform")], ["Compiler", machine("compiler")],
    ["Vector ISA", machine("vector_isa")], ...Object.entries(cell.packages ?? {}),
    ["Graphs", cell.graphs?.toString()], ["Graph breaks", cell.graph_breaks?.toString()],
    ["Time", cell.duration && `${cell.duration.toFixed(2)} s`], ["Tags", cell.tags?.join(", ")],
  ].filter(([, value]) => value).map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]);
}

function drawDetail(test) {
  const cell = test.cell ?? test;
  const part = (title, items, draw) => items?.length && [el("h3", {}, title), items.flatMap(draw)];
  const paragraph = (text) => el("p", {}, text);
  const block = (text) => el("pre", {}, text);
  const command = el("pre", {}, cell.rerun ?? test.rerun);
  const copy = ({ currentTarget }) => {
    getSelection().selectAllChildren(command);
    navigator.clipboard?.writeText(command.textContent).then(() => (currentTarget.textContent = "Copied"), () => {});
  };
  const environment = facts(test);
  return el("div", {},
    el("header", {}, el("h2", {}, el("a", { href: hash(test), title: "A link to this test" }, test.id)),
      el("button", { type: "button", id: "close", onclick: closeDetail }, "Close")),
    cell.title && paragraph(cell.title),
    cell.issues && paragraph(cell.issues.flatMap((issue) => [issueLink(issue), " "])),
    paragraph([el("span", { class: `badge ${test.verdict}` }, test.verdict), " ",
      test.class && [el("b", {}, data.classes[test.class]), ": ", link(test.evidence, test.evidence_url), "."]]),
    cell.reason && block(cell.reason),
    part("Warnings", cell.warnings, paragraph),
    part("Findings", cell.findings, drawFinding),
    part("On the baseline", test.baseline_findings, drawFinding),
    part("Known entries that matched nothing", cell.unmatched_known, (one) => paragraph(`${one.check}: ${one.match}`)),
    test.cell && [el("h3", {}, "Rerun"), command, el("button", { type: "button", onclick: copy }, "Copy")],
    part("Attempts", cell.attempts, (one, place) => [
      paragraph(`${place + 1}. ${one.verdict} ${one.reason ?? ""}`), ...(one.findings ?? []).flatMap(drawFinding)]),
    part("Output", cell.output && [cell.output], block),
    part("Not compared", cell.not_compared, (one) => paragraph(`${one.check}: ${one.reason}`)),
    part("Ignored checks", cell.ignored, paragraph),
    part("Notes", cell.notes, paragraph),
    environment.length && [el("h3", {}, "Environment"), el("dl", {}, environment)]);
}

function selected() {
  try {
    return anchors.get(decodeURIComponent(location.hash.slice(1)));
  } catch {
    return undefined; // A link that was cut in the middle of an escape.
  }
}

function markSelected() {
  const test = selected();
  const href = test && hash(test);
  for (const node of document.querySelectorAll("main a.badge")) {
    if (node.getAttribute("href") === href) node.setAttribute("aria-current", "true");
    else node.removeAttribute("aria-current");
  }
}

function showSelected() {
  const test = selected();
  byId("detail").hidden = !test;
  byId("detail").replaceChildren(...(test ? [drawDetail(test)] : []));
  markSelected();
  if (!test) return;
  document.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  byId("detail").scrollTop = 0;
  byId("detail").focus({ preventScroll: true });
}

function closeDetail() {
  const opener = document.querySelector("[aria-current]");
  // A fragment that names nothing leaves the page where it is; an empty one would scroll to the top.
  location.hash = "-";
  opener?.focus({ preventScroll: true });
}

function switchTheme() {
  const root = document.documentElement.dataset;
  const dark = root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = dark ? "light" : "dark";
}

index();
drawNotes();
drawToggles(byId("verdicts"), "verdict", VERDICTS.map((verdict) => [verdict, verdict]));
drawToggles(byId("classes"), "class", Object.entries(data.classes));
applyFilters();
showSelected();
byId("search").addEventListener("input", applyFilters);
byId("theme").addEventListener("click", switchTheme);
addEventListener("hashchange", showSelected);
addEventListener("keydown", (event) => event.key === "Escape" && selected() && closeDetail());
