// The grid: a column for each mode, and for each case a line for each release and device.
// It never scrolls sideways, where a failure could hide. If it does not fit, each case becomes a block.

const IDLE_VERDICTS = ["skipped", "unsupported"];
const isIdle = (test) => IDLE_VERDICTS.includes(test.verdict) && !test.failure;
// Few cases have a mode's variants, such as `export.strict.saveload`, so they share its column.
const columnOf = (mode) => mode.split(".", 2).join(".");
const columnByMode = new Map(data.modes.map((mode) => [mode, columnOf(mode)]));
const columnOfTest = (test) => columnByMode.get(test.cell.mode);

// Leaves out the columns and platforms in which nothing ran, unless those cells are what the reader asks for.
function cellsToDraw(matching, wanted) {
  const busy = matching.filter((test) => !isIdle(test));
  if (!busy.length || IDLE_VERDICTS.some((verdict) => filter.verdict.includes(verdict))) return matching;
  const platforms = new Set(busy.map((test) => test.platform));
  const columns = new Set(busy.map(columnOfTest));
  return matching.filter((test) => test === wanted || (platforms.has(test.platform) && columns.has(columnOfTest(test))));
}

// What all platforms share is said once, over the grid. The rest labels each line.
function platformLabels(platforms) {
  const varies = (part) => new Set(platforms.map((platform) => data.platforms[platform][part])).size > 1;
  const parts = ["environment", "device"];
  const differing = parts.filter(varies);
  const words = (platform, chosen) => present(chosen.map((part) => data.platforms[platform][part])).join(" · ");
  return {
    shared: words(platforms[0], parts.filter((part) => !differing.includes(part))),
    of: (platform) => words(platform, differing),
  };
}

function drawGridCell(tests, column) {
  const draw = (test) => {
    const { mode } = test.cell;
    const before = [
      el("small", { class: "mode" }, mode),
      mode !== column && el("small", { class: "variant" }, mode.slice(column.length)),
    ];
    const after = [test.verdict === "fixed" && el("small", {}, BUG_GONE), jobTag(test)];
    return el("div", { class: "cell" }, badge(test, before, after));
  };
  const inOrder = tests.toSorted((one, other) => one.cell.mode.localeCompare(other.cell.mode));
  return el("td", {}, inOrder.map(draw));
}

function drawCase(name, platforms, columns, labels) {
  const tests = testsByCase.get(name);
  // Counted over the whole case, so that no filter leaves a failing case looking like a pass.
  const failures = tests.filter((test) => test.failure);
  const title = el("th", { scope: "rowgroup", rowspan: platforms.length, class: "case" },
    el("span", { class: "name" }, breakable(name)),
    failures.length && [" ", el("b", { class: `failing ${tone(failures[0])}` }, counted(failures.length, "failure"))],
    el("small", {}, tests.find((test) => test.cell.title)?.cell.title));
  const drawLine = (platform, place) => {
    const here = (column) => tests.filter((test) => test.platform === platform && columnOfTest(test) === column);
    return el("tr", {}, place === 0 && title,
      labels && el("th", { scope: "row", class: "platform" }, labels.of(platform)),
      columns.map((column) => drawGridCell(here(column), column)));
  };
  return el("tbody", {}, platforms.map(drawLine));
}

// Names the devices, platforms and modes that `leftOut` has and the grid lacks.
function absentFromGrid(leftOut, platforms, columns) {
  const devices = new Set(platforms.map((platform) => data.platforms[platform].device));
  const name = (test) => {
    if (!devices.has(test.cell.device)) return test.cell.device;
    return columns.includes(columnOfTest(test)) ? platformTitle(test) : columnOfTest(test);
  };
  return [...new Set(leftOut.map(name))].join(", ");
}

function drawGrid(wanted, showIdle) {
  const matching = data.tests.filter((test) => test.cell && (test.matches || test === wanted));
  const cells = cellsToDraw(matching, wanted);
  if (!cells.length) return [];
  const cases = new Map();
  for (const test of cells) addTo(cases, programOf(test), test);
  const platformsOf = (tests) => [...new Set(tests.map((test) => test.platform))].sort((one, other) => one - other);
  const used = new Set(cells.map(columnOfTest));
  const columns = [...new Set(columnByMode.values())].filter((column) => used.has(column));
  const platforms = platformsOf(cells);
  const labels = platformLabels(platforms);
  const several = platforms.length > 1;

  const columnTitle = (column) => column.split(/(?<=\.)/).map((part) => el("span", {}, part));
  const table = el("table", {}, el("thead", {}, el("tr", {},
    el("th", { scope: "col", class: "case" }, "Case"),
    several && el("th", { scope: "col", class: "platform" }, "On"),
    columns.map((column) => el("th", { scope: "col" }, columnTitle(column))))));
  const draw = (name) => drawCase(name, platformsOf(cases.get(name)), columns, several && labels);
  const more = inBatches(table, [...cases.keys()], draw, LONG_BATCH, (name) => wanted?.cell && name === programOf(wanted));
  more.addEventListener("click", fitGrid);

  const drawn = new Set(cells);
  const leftOut = matching.filter((test) => !drawn.has(test));
  const absentCases = [...new Set(leftOut.map(programOf))]
    .filter((name) => !cases.has(name) && testsByCase.get(name).every(isIdle));
  const unnamed = absentCases.length - SHORT_BATCH;
  const remarks = [
    labels.shared && `On ${labels.shared}.`,
    leftOut.length && [
      `Left out, as skipped or unsupported: ${absentFromGrid(leftOut, platforms, columns)} `,
      `(${counted(leftOut.length, "cell")}). `,
      absentCases.length && [
        "Ran nowhere: ",
        joined(absentCases.slice(0, SHORT_BATCH).map((name) => testLink(testsByCase.get(name)[0], name)), ", "),
        unnamed > 0 && ` and ${counted(unnamed, "more case")}`,
        " ",
      ],
      button("Show", showIdle),
    ],
  ];
  const remark = el("p", { class: "remark" }, joined(remarks, " "));
  return [heading("Cases", cases.size, testsByCase.size), remark, table, more];
}

function fitGrid() {
  const section = byId("grid");
  // Measuring the table shortens the page for a moment, which can scroll it.
  const position = scrollY;
  section.classList.remove("stacked");
  section.classList.toggle("stacked", section.scrollWidth > section.clientWidth);
  if (scrollY !== position) scrollTo(0, position);
}
