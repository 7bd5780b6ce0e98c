// The table of what each cell cost to compile. A click on a heading sorts it by that column.

const COSTS = { seconds: "Compile seconds", memory: "Peak MiB", nodes: "Graph nodes", kernels: "Kernels" };
const COST_BATCH = 10;

let costOrder = { measure: "seconds", descending: true };

function sortCosts(measure) {
  costOrder = { measure, descending: measure !== costOrder.measure || !costOrder.descending };
  fill("cost", drawCosts());
  byId("cost").querySelector("[aria-sort] button").focus();
}

function drawCosts() {
  const all = data.tests.filter((test) => test.cell?.cost);
  const value = (test, measure = costOrder.measure) => test.cell.cost[measure] ?? 0;
  const shown = all.filter((test) => test.matches);
  shown.sort((one, other) => (costOrder.descending ? -1 : 1) * (value(one) - value(other)));
  const drawHeading = ([measure, title]) => {
    const order = measure === costOrder.measure && (costOrder.descending ? "descending" : "ascending");
    return el("th", { scope: "col", "aria-sort": order }, button(title, () => sortCosts(measure)));
  };
  const drawRow = (test) => el("tr", {},
    el("th", { scope: "row" }, testLink(test), data.platforms.length > 1 && el("small", {}, " ", platformTitle(test))),
    Object.keys(COSTS).map((measure) => el("td", {}, value(test, measure).toLocaleString("en"))));
  const rows = el("tbody", {});
  const more = inBatches(rows, shown, drawRow, COST_BATCH);
  const head = el("thead", {}, el("tr", {}, el("th", { scope: "col" }, "Cell"), Object.entries(COSTS).map(drawHeading)));
  return shown.length && [heading("Cost of compiling", shown.length, all.length), el("table", {}, head, rows), more];
}
