// What leaves the page: files' names, and tables as text that a spreadsheet reads as it is meant.

const NOT_TEXT = new RegExp(`^(?:${data.notText})`, "is");
const LONGEST_FILE_NAME = 120;

const fileName = (title) =>
  title
    .replace(/[^\p{L}\p{N}=+.]+/gu, "_")
    .replace(/^[_.=+]+|[_.]+$/g, "")
    .slice(0, LONGEST_FILE_NAME);

/** Each cell is a number, a text or null. */
function delimited(rows, separator) {
  const cell = (value) => {
    if (typeof value !== "string") return value ?? "";
    const text = NOT_TEXT.test(value) ? `'${value}` : value;
    return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  return rows.map((row) => `${row.map(cell).join(separator)}\r\n`).join("");
}

function saveCsv(title, rows) {
  // Without the byte order mark, Excel takes the file for a local code page.
  const file = new Blob(["\ufeff", delimited(rows, ",")], { type: "text/csv" });
  const href = URL.createObjectURL(file);
  Object.assign(element("a"), { href, download: `${fileName(title)}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
