// Fill each part that report.html has. They are drawn in turn, so that the page stays usable.

const PARTS = {
  overview,
  "fate-table": fateTable,
  "comparison-table": comparisonTable,
  components,
  "activity-map": activityMap,
  "activity-panels": (parent) =>
    panels(parent, data.activity.featured, data.activity.tracks, drawActivity),
  "gene-panels": (parent) =>
    panels(parent, data.featured, data.tracks, (panel, gene) =>
      (gene < data.measured ? drawExpression : drawActivity)(panel, gene, true),
    ),
  rings: network,
  hubs: hubTable,
  edges: (parent) =>
    parent.append(
      edgeTable({ title: "All edges" }, [...data.edges.source.keys()], ["source", "target"]),
    ),
  "knockout-table": knockoutTable,
  "arm-table": armTable,
  "dropped-table": droppedTable,
};

/** A step may return further steps, which come next. */
const steps = Object.keys(PARTS)
  .filter(byId)
  .map((id) => () => PARTS[id](byId(id)));
steps.splice(1, 0, () => followAddress(true));

function drawNext() {
  try {
    steps.unshift(...(steps.shift()() ?? []));
  } catch (error) {
    reportError(error); // one broken chart should not hide the rest
  }
}

function finishDrawing() {
  while (steps.length) drawNext();
}

search.addEventListener("input", suggest);
search.addEventListener("focus", suggest);
search.parentElement.addEventListener("keydown", searchKey);
byId("choice")?.addEventListener("change", ({ target }) => visit(comparisonAddress(target.value)));
card.addEventListener("close", () => {
  if (!card.open && addressed().has("gene")) visit(withoutGene());
  matches.replaceChildren();
});
document.addEventListener("click", ({ target }) => {
  if (target === card || target.id === "close") card.close();
  else if (target !== search) setTimeout(() => matches.replaceChildren());
});
document.addEventListener("copy", copyRows);
// Back and Forward restore the scroll themselves, and come with the state that was stored.
addEventListener("popstate", ({ state }) => followAddress(!state));
addEventListener("beforeprint", beforePrint);
addEventListener("afterprint", afterPrint);
new ResizeObserver(([{ target }]) => {
  document.documentElement.style.scrollPaddingTop = `${target.offsetHeight + 8}px`;
}).observe(document.querySelector("header"));

document.querySelectorAll("table.written").forEach(enliven);
document.body.classList.add("ready");
while (steps.length) {
  await new Promise((resume) => setTimeout(resume));
  if (steps.length) drawNext();
}
// The charts above a section have moved it since the browser went there.
if (performance.getEntriesByType("navigation")[0]?.type === "navigate") {
  byId(location.hash.slice(1))?.scrollIntoView();
}
document.body.classList.add("drawn");
