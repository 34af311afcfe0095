// Lay the page out for paper, and back. An open card comes first, and long tables come last.

const ROWS_IN_PLACE = 60; // a longer table keeps its first rows there, and is whole in the appendix
const FIRST_ROWS = 15;
const ROWS_PER_COLUMN = 88;

function beforePrint() {
  if (document.body.classList.contains("printing")) return;
  finishDrawing();
  document.body.classList.add("printing");
  if (card.open) {
    card.close(); // a modal dialog cannot run over several pages
    card.show();
  }
  for (const shown of document.querySelectorAll("main .table, #card[open] .table")) {
    if (!shown.closest("details:not([open])")) printTable(shown);
  }
  for (const chart of visibleCharts()) {
    Plotly.relayout(chart, { width: chart.clientWidth, height: chart.clientHeight });
  }
}

function afterPrint() {
  document.body.classList.remove("printing");
  byId("appendix").replaceChildren();
  for (const note of document.querySelectorAll(".continued")) note.remove();
  for (const row of document.querySelectorAll("tr.later")) row.className = "";
  if (card.open) {
    card.close();
    card.showModal();
  }
  for (const chart of visibleCharts()) {
    Plotly.relayout(chart, { width: null, height: null, autosize: true });
  }
}

const visibleCharts = () => document.querySelectorAll("main .chart, #card[open] .chart");

/** Every row that the table's filter lets through, in its order. */
function printTable(shown) {
  const { title, columns, body, listed } = shown.about;
  const rows = listed();
  if (rows.length <= ROWS_IN_PLACE) return;
  for (const row of [...body.rows].slice(FIRST_ROWS)) row.className = "later";
  const words = `All ${whole(rows.length)} rows are in the appendix.`;
  shown.append(element("p", "quiet continued", words));

  // Many short tables of plain text are laid out far faster than one long one with links.
  const line = (tag, text) =>
    element("tr", "", ...columns.map((column) => element(tag, cellClass(column), text(column))));
  const textOf = (row) => (column) => {
    const content = column.values[row] === null ? "" : column.shown(column.values[row]);
    return content.textContent ?? content;
  };
  const parts = element("div", "columns");
  for (let first = 0; first < rows.length; first += ROWS_PER_COLUMN) {
    const lines = rows.slice(first, first + ROWS_PER_COLUMN).map((row) => line("td", textOf(row)));
    parts.append(element("table", "", line("th", ({ heading }) => heading), ...lines));
  }
  byId("appendix").append(element("h2", "", `Appendix. ${title}`), parts);
}
