// Parts that many charts share: axes, hover texts, heatmaps and arrows.

const ROW_HEIGHT = 19;

const titled = (text, more) => ({
  title: { text: plain(text), standoff: 6, font: { size: 13 } },
  ...more,
});

/** An axis with a label, already escaped, at 0, 1, 2 and so on. */
const labelled = (labels, more) => ({ tickvals: [...labels.keys()], ticktext: labels, ...more });

/** The same, with the first at the top. */
const rowAxis = (labels) =>
  labelled(labels, {
    range: [labels.length - 0.5, -0.5],
    showgrid: false,
    showline: false,
    ticks: "",
    ticklabelstandoff: 4,
  });

const hover = (texts) => ({ hovertext: texts.map(plain), hoverinfo: "text" });
const colourOf = (sign) => (sign > 0 ? UP : sign < 0 ? DOWN : GREY);
const ZERO_LINE = { zeroline: true, zerolinecolor: "#999" };

/** A fixed scatter in -0.5 to 0.5, so that a figure looks the same each time. */
const jitter = (n) => ((n * 0.618034) % 1) - 0.5;

/** Red above zero and blue below it, over a range of at least `least`. Each of `z`, `texts` and
 *  `addresses` has a list for each row. */
function heatTrace(z, texts, addresses, scaleTitle, least = 0) {
  const sizes = z.flat().filter(Boolean).map(Math.abs);
  sizes.sort((a, b) => a - b);
  const reach = Math.max(sizes[Math.ceil(0.98 * (sizes.length - 1))] ?? 0, least, 1e-6);
  return {
    type: "heatmap",
    z,
    zmin: -reach,
    zmax: reach,
    colorscale: [
      [0, DOWN],
      [0.5, "#f7f7f7"],
      [1, UP],
    ],
    colorbar: {
      title: { text: plain(scaleTitle), side: "right", font: { size: 12 } },
      thickness: 12,
      outlinewidth: 0,
    },
    customdata: addresses,
    hovertext: texts.map((row) => row.map(plain)),
    hoverinfo: "text",
    hoverongaps: false,
  };
}

/** A heatmap with a row for each gene. `extra` is the height of all but the rows. */
function geneHeatmap(parent, about, genes, traces, { extra, xaxis, ...layout }) {
  traces[0].customdata = traces[0].z.map((row, n) => row.map(() => geneAddress(genes[n])));
  figure(parent, about, traces, {
    height: extra + ROW_HEIGHT * Math.max(genes.length, 10),
    xaxis: { showgrid: false, showline: false, ticks: "", ...xaxis },
    yaxis: rowAxis(genes.map((gene) => geneLabel(gene))),
    ...layout,
  });
}

/** Lines through the points of each path, which end in an arrow if `sign` is positive, in a bar
 *  if it is negative, and in nothing if it is 0. */
function arrows(paths, sign, color, dash = "solid") {
  const along = (value) => paths.flatMap((path) => [...path.map(value), null]);
  const last = (_, n, path) => (n === path.length - 1 ? 9 : 0);
  return {
    x: along(([x]) => x),
    y: along(([, y]) => y),
    mode: sign ? "lines+markers" : "lines",
    line: { color, width: 1.2, dash },
    marker: {
      symbol: sign > 0 ? "arrow" : "line-ew",
      angleref: "previous",
      size: along(last).map(Number),
      color,
      opacity: 1,
      line: { color, width: sign > 0 ? 0 : 2 },
    },
    hoverinfo: "skip",
  };
}
