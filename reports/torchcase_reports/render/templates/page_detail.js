// The panel that holds all that is known of one test.

const MAX_OMISSIONS = 3;

function drawFinding(finding) {
  const remarks = present([
    finding.known && "known",
    finding.stage && `first appears in ${data.stages[finding.stage]}`,
    finding.ruled_out && `not in ${finding.ruled_out.join(", ")}`,
  ]);
  return [
    el("p", {}, el("b", {}, finding.check), remarks.length && el("small", {}, ` (${remarks.join("; ")})`),
      message(finding.message)),
    finding.detail && el("pre", {}, finding.detail),
  ];
}

function drawOmission({ check, reason, places = [] }) {
  const words = [el("b", {}, check), `: ${reason}`];
  const isSaid = places.every((place) => reason.includes(place));
  return isSaid ? el("p", { class: "text" }, words) : folded(words, () => list(places, message, LONG_BATCH));
}

// One check can pass over hundreds of places. The rest of them open on request.
function drawOmissions(omissions) {
  if (omissions.length <= MAX_OMISSIONS + 1) return omissions.map(drawOmission);
  const rest = omissions.slice(MAX_OMISSIONS);
  return [
    omissions.slice(0, MAX_OMISSIONS).map(drawOmission),
    folded([el("b", {}, rest[0].check), `: ${rest.length} more places`], () => list(rest, drawOmission, LONG_BATCH)),
  ];
}

function drawEvent({ kind, reason, file, line, statement, count = 1 }) {
  const where = file && ` at ${file}:${line}`;
  return [
    el("p", {}, el("b", {}, kind === "break" ? "graph break" : kind), where, count > 1 && `, ${count} times`, message(reason)),
    statement && el("pre", {}, statement),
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
    ["Calls compared", cell.calls_made && `${cell.calls_compared} of ${cell.calls_made}`],
    ["Graphs", cell.graphs?.toString()], ["Graph breaks", cell.graph_breaks?.toString()],
    ["Time", cell.duration && `${cell.duration.toFixed(2)} s`], ["Tags", cell.tags?.join(", ")],
  ].filter(([, value]) => value).map(([name, value]) => [el("dt", {}, name), el("dd", {}, value)]);
}

function copyable(text) {
  const command = el("pre", {}, text);
  const copy = button("Copy", () => {
    // Where the clipboard is refused, the command is at least selected.
    getSelection().selectAllChildren(command);
    navigator.clipboard?.writeText(text).then(() => (copy.textContent = "Copied"), () => {});
  });
  return el("div", { class: "command" }, command, copy);
}

// The same test in other environments and jobs.
function drawNamesakes(test) {
  const others = testsById.get(test.id).filter((other) => other !== test);
  const draw = (other) => [badge(other), " ", present([platformTitle(other), other.job]).join(", ")];
  return others.length && [el("h3", {}, "Elsewhere in this run"), list(others, draw, SHORT_BATCH)];
}

function drawDetail(test, close) {
  const { failure } = test;
  const cell = test.cell ?? {};
  const part = (title, items, draw) => items?.length && [el("h3", {}, title), items.map(draw)];
  const paragraph = (...text) => el("p", { class: "text" }, text);
  const block = (text) => el("pre", {}, text);
  const drawAttempt = (attempt, place) => [
    paragraph(`${place + 1}. ${attempt.verdict} ${attempt.reason ?? ""}`),
    attempt.findings?.map(drawFinding),
  ];
  const omissions = new Map();
  for (const one of cell.not_compared ?? []) addTo(omissions, one.check, one);
  const environment = facts(test);
  return [
    el("header", {}, el("h2", {}, testLink(test)), button("Close", close)),
    cell.title && paragraph(cell.title),
    cell.issues && paragraph(joined(cell.issues.map(issueLink), " ")),
    paragraph(el("span", { class: `badge ${tone(test)}` }, test.verdict), " ",
      failure && [el("b", {}, classTitle(test)), ": ", link(failure.evidence, failure.evidence_url), "."]),
    test.verdict === "fixed" && [paragraph("The known bug is gone. To record that, run:"), copyable("torchcase bless")],
    present([cell.reason, test.reason]).map(block),
    part("Warnings", cell.warnings, (warning) => paragraph(warning)),
    part("Findings", cell.findings ?? test.findings, drawFinding),
    part("New since the baseline", failure?.new_events, drawFinding),
    part("On the baseline", failure?.baseline_findings, drawFinding),
    part("Known entries that matched nothing", cell.unmatched_known, (one) => message(`${one.check}: ${one.match}`)),
    part("Not compared", [...omissions.values()], drawOmissions),
    part("Ignored checks", cell.ignored, (check) => paragraph(check)),
    part("Graph breaks and recompiles", cell.graph_log?.events, drawEvent),
    part("Rerun", present([cell.rerun, test.rerun]), copyable),
    drawNamesakes(test),
    part("Attempts", cell.attempts, drawAttempt),
    part("Output", present([cell.output]), block),
    part("Notes", cell.notes, (note) => paragraph(note)),
    environment.length && [el("h3", {}, "Environment"), el("dl", {}, environment)],
  ];
}
