const search = document.getElementById("search");
const onlyNew = document.getElementById("only-new");
const rows = Array.from(document.querySelectorAll("#edges tbody tr"), (row) => ({
  row,
  genes: `${row.cells[1].textContent} ${row.cells[2].textContent}`.toLowerCase(),
}));

function filter() {
  const words = search.value.toLowerCase().split(/\s+/);
  let shown = 0;
  for (const { row, genes } of rows) {
    const wanted = !onlyNew?.checked || row.classList.contains("new");
    row.hidden = !(wanted && words.every((word) => genes.includes(word)));
    shown += !row.hidden;
  }
  document.getElementById("shown").textContent =
    `${shown.toLocaleString("en")} of ${rows.length.toLocaleString("en")} edges`;
}

search.addEventListener("input", filter);
onlyNew?.addEventListener("change", filter);
filter();
