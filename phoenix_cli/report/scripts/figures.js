// A figure is a chart by plotly.js with its title, caption and legend, on the page or in a file.

// plotly reads some markup in its labels, so every name goes through `plain`.
const plain = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const short = (text, most = 28) => plain(text.length > most ? `${text.slice(0, most - 1)}…` : text);
const linked = (label, href) => `<a to="${href}">${label}</a>`;
const geneLabel = (gene, most = 18) => linked(short(nameOf(gene), most), geneAddress(gene));

const SAVED_WIDTH = 820;
const SAVED_LETTERS = 118; // in a line of the caption
const GLYPHS = { circle: "●", square: "■", diamond: "◆", line: "━", dot: "┅" };

/** An entry has a `name`, a `colour` and perhaps a `mark` of GLYPHS. If it has a `group`, clicking
 *  it hides or shows the traces of that `legendgroup` in the charts beside it. */
function legend(entries) {
  const entry = ({ name, colour, mark = "circle", group }) => {
    const swatch = element("i", "", GLYPHS[mark]);
    swatch.style.color = colour;
    if (group === undefined) return element("span", "", swatch, name);
    const toggle = button(swatch, `Hide or show ${name}`, () => {
      const visible = !toggle.classList.toggle("off");
      for (const drawn of toggle.parentElement.parentElement.querySelectorAll(".chart")) {
        const traces = where(drawn.data, (trace) => trace.legendgroup === group);
        if (traces.length) Plotly.restyle(drawn, { visible }, traces);
      }
    });
    toggle.append(name);
    return toggle;
  };
  return element("p", "legend", ...entries.map(entry));
}

/** `title`, `caption` and `caveat` go into a saved file. The page shows `heading` for the title,
 *  and no caption for a `small` figure, which on a screen also shares its legend with others.
 *  Clicking a point goes to the address in its `customdata`. */
function figure(parent, about, traces, { height, xaxis, yaxis, ...layout }) {
  const { title, heading = title, caption = "", key = [], small } = about;
  const chart = element("div", "chart");
  const savers = ["svg", "png"].map((format) =>
    button(format.toUpperCase(), `Save as ${format.toUpperCase()}`, () =>
      saveFigure(chart, about, format),
    ),
  );
  const head = element("figcaption", "", element("h3", "", heading), ...savers);
  const below = [legend(key), element("p", "quiet", small ? "" : caption)];
  parent.append(element("figure", small ? "small" : "", head, chart, ...below));
  chart.style.height = `${height}px`;
  const axis = { automargin: true, zeroline: false, gridcolor: "#eee", linecolor: "#999" };
  const touched = matchMedia("(any-pointer: coarse), (max-width: 600px)").matches;
  const common = {
    font: { family: "system-ui, sans-serif", size: 13, color: INK },
    margin: { l: 10, r: 10, t: 10, b: 10 },
    showlegend: false,
    hovermode: "closest",
    dragmode: touched ? false : "zoom", // so that a swipe scrolls the page
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
  };
  const config = { responsive: true, typesetMath: false, displayModeBar: false };
  Plotly.newPlot(chart, traces, { ...common, ...layout }, config);
  addressLinks(chart);
  chart.on("plotly_afterplot", () => addressLinks(chart));
  chart.on("plotly_click", ({ points: [{ customdata }] }) => {
    if (customdata) location.hash = customdata;
  });
}

/** In a page that was opened as a file, plotly drops every href. It keeps each label's source. */
function addressLinks(chart) {
  for (const made of chart.querySelectorAll("text a")) {
    made.setAttribute("href", made.closest("text").dataset.unformatted.match(/<a to="(.*?)"/)[1]);
  }
}

function clearFigures(parent) {
  for (const chart of parent.querySelectorAll(".chart")) Plotly.purge(chart);
  parent.replaceChildren();
}

/** Save the chart as it is now shown, with all that a reader needs inside the picture. */
function saveFigure(chart, { title, caption, caveat, key = [] }, format) {
  const unlinked = JSON.stringify([chart.data, chart.layout]).replace(/<\/?a\b[^>]*>/g, "");
  const [traces, layout] = JSON.parse(unlinked);
  const hidden = traces.filter((each) => each.visible === false).map((each) => each.legendgroup);
  const entries = key.filter(({ group }) => !hidden.includes(group)).map(legendTrace);
  const lines = [caption, caveat].flatMap((text) => wrapped(text ?? "", SAVED_LETTERS));
  const titles = wrapped(title, 0.65 * SAVED_LETTERS).map((line) => `<b>${line}</b>`);
  const text = [...titles, ...lines.map((line) => `<span style="font-size:12px">${line}</span>`)];
  const top = 20 * text.length + 14;
  const letters = entries.reduce((most, { name }) => Math.max(most, name.length + 8), 0);
  const below = 22 * Math.ceil(entries.length / Math.max(1, Math.floor(110 / letters)));
  const height = chart.clientHeight + top + below + 20;
  const extra = {
    title: {
      text: text.join("<br>"),
      font: { size: 15 },
      ...{ x: 0.015, xanchor: "left", y: 1 - 24 / height, yanchor: "top" },
    },
    font: { ...layout.font, family: "Arial, Helvetica, sans-serif" },
    margin: { ...layout.margin, t: layout.margin.t + top },
    showlegend: entries.length > 0,
    legend: { orientation: "h", traceorder: "normal", yref: "container", y: 0, yanchor: "bottom" },
  };
  const drawn = traces.map((trace) => ({ ...trace, showlegend: false }));
  return Plotly.downloadImage(
    { data: [...drawn, ...entries], layout: { ...layout, ...extra }, config: { typesetMath: false } },
    { format, filename: fileName(title), width: SAVED_WIDTH, height, scale: format === "png" ? 3 : 1 },
  );
}

function legendTrace({ name, colour: color, mark = "circle" }) {
  const style = { line: { dash: "solid" }, dot: { dash: "dot" } }[mark];
  const look = style
    ? { mode: "lines", line: { color, ...style } }
    : { mode: "markers", marker: { color, symbol: mark, size: 9 } };
  return { x: [null], y: [null], name: short(name, 100), ...look };
}

function wrapped(text, letters) {
  const lines = text.match(new RegExp(`\\S.{0,${Math.floor(letters)}}(?=\\s|$)|\\S+`, "g"));
  return (lines ?? []).map(plain);
}
