// Tables that sort, filter, copy and download. A column has a `heading`, its `values`, and what
// stands for a value: `shown` on the page, and `saved` in a file, which is also what is sorted.

const ROWS_AT_ONCE = 100;
const sameValue = (value) => value;
const byName = new Intl.Collator("en", { numeric: true }).compare;

const textColumn = (heading, values, shown = sameValue, saved = sameValue) => ({
  heading,
  values,
  shown,
  saved,
});
const numberColumn = (heading, values, shown = String, saved = sameValue) => ({
  ...textColumn(heading, values, shown, saved),
  numeric: true,
});
const changeColumn = (heading, values) =>
  numberColumn(heading, values, (size) => element("span", size > 0 ? "up" : "down", signed(size)));
const fdrColumn = (heading, values) =>
  values.some((fdr) => fdr !== null) && numberColumn(heading, values, probability);
const yesColumn = (heading, values, no = "no") =>
  textColumn(
    heading,
    values.map((value) => (value ? "yes" : no)),
  );

/** Nothing, where all are end points. */
function timeColumn(heading, values) {
  const saved = (time) => (time === STEADY ? "steady" : time);
  const timed = values.some((time) => time !== null && time !== STEADY);
  const unit = data.units.unit ? ` (${data.units.unit})` : "";
  const shown = (time) => (time === STEADY ? "steady" : rounded(time, 3));
  return timed && numberColumn(heading + unit, values, shown, saved);
}

const geneColumn = (heading, values) => ({
  ...textColumn(heading, values, geneLink, nameOf),
  identified: Object.keys(data.aliases).length > 0,
});

/** Each value is a list of genes. Nothing, where all are empty. */
function genesColumn(heading, values) {
  const shown = (genes) => element("span", "", ...genes.flatMap((g) => [", ", geneLink(g)]).slice(1));
  const saved = (genes) => genes.map(nameOf).join("; ") || null;
  return values.some((genes) => genes.length) && textColumn(heading, values, shown, saved);
}

/** A file also gives a gene's name in the input, where the page shows another. */
function cellsOf(columns, rows) {
  const all = columns.flatMap((column) => {
    const ids = { ...column, heading: `${column.heading} ID`, saved: (gene) => data.names[gene] };
    return column.identified ? [column, ids] : [column];
  });
  const cells = (row) => all.map((column) => savedValue(column, row));
  return [all.map(({ heading }) => heading), ...rows.map(cells)];
}

const savedValue = ({ values, saved }, row) => (values[row] === null ? null : saved(values[row]));
const cellClass = (column) => (column.numeric ? "number" : "");

function rowElement(columns, row) {
  const cell = (column) => {
    const value = column.values[row];
    return element("td", cellClass(column), value === null ? "" : column.shown(value));
  };
  return Object.assign(element("tr", "", ...columns.map(cell)), { row });
}

/** Empty cells come last, whichever the direction. */
function sortedRows(rows, column, direction) {
  const keys = column.numeric ? column.values : rows.map((row) => savedValue(column, row));
  const compare = column.numeric ? (a, b) => a - b : byName;
  const known = rows.filter((row) => keys[row] !== null);
  known.sort((a, b) => direction * compare(keys[a], keys[b]));
  return known.concat(rows.filter((row) => keys[row] === null));
}

/** `title` names the file and the printed table, and `heading` stands above it on the page.
 *  `only` is a tick, `[label, test of a row]`, that holds until something is typed. */
function table({ title, heading = title, note, only }, given) {
  const columns = given.filter(Boolean);
  const all = [...columns[0].values.keys()];
  const filter = Object.assign(element("input"), { type: "search", placeholder: "Filter" });
  const tick = Object.assign(element("input"), { type: "checkbox", checked: Boolean(only) });
  const [body, status] = [element("tbody"), element("span", "quiet status")];
  const more = button("Show more", "Show more rows", () => addRows(2 * body.rows.length));
  let [order, listed, texts] = [all, all, null];

  function addRows(count) {
    body.append(...listed.slice(body.rows.length, count).map((row) => rowElement(columns, row)));
    more.hidden = body.rows.length === listed.length;
  }

  function update() {
    const typed = filter.value.trim().toLowerCase();
    const key = looseKey(typed) || typed;
    if (typed) texts ??= cellsOf(columns.filter((each) => !each.numeric), all).slice(1);
    const holds = (text) => text?.toLowerCase().includes(typed) || looseKey(text ?? "").includes(key);
    const kept = typed ? (row) => texts[row].some(holds) : tick.checked ? only[1] : () => true;
    tick.disabled = Boolean(typed);
    listed = order.filter(kept);
    const part = listed.length < all.length ? `${whole(listed.length)} of ` : "";
    status.textContent = part + counted(all.length, "row");
    body.replaceChildren();
    addRows(ROWS_AT_ONCE);
  }

  const headings = columns.map((column) => {
    const cell = element("th", cellClass(column));
    const sort = () => {
      const next = { ascending: "descending", descending: null };
      const direction = cell.ariaSort ? next[cell.ariaSort] : "ascending";
      for (const each of headings) each.ariaSort = each === cell ? direction : null;
      order = direction ? sortedRows(all, column, direction === "ascending" ? 1 : -1) : all;
      update();
    };
    const printed = element("span", "in-print", column.heading); // no button is repeated on paper
    cell.append(button(column.heading, `Sort by ${column.heading}`, sort), printed);
    return cell;
  });
  filter.ariaLabel = `Filter ${title}`;
  filter.oninput = tick.onchange = update;
  update();

  const save = () => saveCsv(title, cellsOf(columns, order));
  const tools = element("div", "tools", filter, only ? element("label", "", tick, only[0]) : "");
  tools.append(status, button("CSV", "Download the whole table", save));
  const rows = element("table", "", element("thead", "", element("tr", "", ...headings)), body);
  const made = element("section", "table", element("h3", "", heading));
  made.append(note ? element("p", "quiet", note) : "", tools, element("div", "scroll", rows, more));
  return Object.assign(made, { about: { title, columns, body, addRows, listed: () => listed } });
}

/** Several selected rows are copied as the file has them, under their headings. */
function copyRows(event) {
  const selection = getSelection();
  if (!selection.rangeCount) return;
  const common = selection.getRangeAt(0).commonAncestorContainer;
  const about = common.closest?.(".table")?.about;
  const rows = [...(about?.body.rows ?? [])].filter((row) => selection.containsNode(row, true));
  if (!rows.length || common.closest("td")) return;
  const cells = cellsOf(about.columns, rows.map(({ row }) => row));
  event.clipboardData.setData("text/plain", delimited(cells, "\t"));
  event.preventDefault();
}
