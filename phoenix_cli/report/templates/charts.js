// Charts, drawn by plotly.js. It reads some markup in its labels, so every name goes through `plain`.

const plain = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const short = (text, most = 28) => plain(text.length > most ? `${text.slice(0, most - 1)}…` : text);
const MOST_BANDS = 6; // more would hide the lines
const { up: UP, down: DOWN, grey: GREY, ink: INK } = data.colours;

/** Add a chart to `parent`. Clicking a point whose `customdata` is a gene looks that gene up. */
function chart(parent, height, traces, { xaxis, yaxis, ...layout } = {}) {
  const holder = parent.appendChild(element("div", "chart"));
  holder.style.height = `${height}px`;
  const axis = { automargin: true, zeroline: false, gridcolor: "#eee", linecolor: "#999" };
  Plotly.newPlot(
    holder,
    traces,
    {
      font: { family: "system-ui, sans-serif", size: 13, color: INK },
      margin: { l: 10, r: 10, t: 10, b: 10 },
      showlegend: false,
      hovermode: "closest",
      xaxis: { ...axis, ...xaxis },
      yaxis: { ...axis, ...yaxis },
      ...layout,
    },
    {
      responsive: true,
      typesetMath: false,
      displaylogo: false,
      modeBarButtons: [["toImage", "resetScale2d"]],
      toImageButtonOptions: { format: "svg", filename: "phoenix" },
    },
  );
  holder.on("plotly_click", ({ points: [{ customdata }] }) => {
    if (Number.isInteger(customdata)) lookUp(customdata);
  });
  return holder;
}

const titled = (text, more) => ({
  title: { text: plain(text), standoff: 6, font: { size: 13 } },
  ...more,
});
const named = (names, more) => ({
  tickvals: names.map((_, place) => place),
  ticktext: names.map((name) => short(name, 36)),
  ...more,
});
const hover = (texts) => ({ hovertext: texts.map(plain), hoverinfo: "text" });

/** Clicking an entry hides or shows the traces of that `legendgroup` in the charts beside it. */
function legend(entries, switches = true) {
  const entry = ({ name, colour }) => {
    const swatch = element("i");
    swatch.style.background = colour;
    if (!switches) return element("span", "", swatch, name);
    const button = element("button", "", swatch, name);
    button.title = "Hide or show";
    button.onclick = () => {
      const visible = !button.classList.toggle("off");
      for (const drawn of button.parentElement.parentElement.querySelectorAll(".chart")) {
        const traces = where(drawn.data, (trace) => trace.legendgroup === colour);
        if (traces.length) Plotly.restyle(drawn, { visible }, traces);
      }
    };
    return button;
  };
  return element("p", "legend", ...(entries.length > 1 ? entries.map(entry) : []));
}

const onCourse = (tracks) => tracks.filter((track) => track.course);

/** `lines` and `dots` each have `track`, `time` and `value`; lines may have `error`. */
function courseChart(parent, height, tracks, lines, dots, unit) {
  const traces = where(tracks, (track) => track.course).flatMap((track) => {
    const { name, colour: color } = tracks[track];
    const of = (set) => where(set.track, (each, n) => each === track && set.time[n] < Infinity);
    const [onLine, onDots] = [of(lines), dots ? of(dots) : []];
    const [x, y] = [pick(lines.time, onLine), pick(lines.value, onLine)];
    const edge = (sign) => onLine.map((n) => lines.value[n] + 2 * sign * (lines.error?.[n] ?? 0));
    const band = {
      x: [...x, ...x.toReversed()],
      y: [...edge(1), ...edge(-1).reverse()],
      fill: "toself",
      fillcolor: `${color}22`,
      mode: "none",
      hoverinfo: "skip",
    };
    const line = { x, y, mode: lines.error ? "lines+markers" : "lines", line: { color } };
    const points = dots && {
      x: pick(dots.time, onDots),
      y: pick(dots.value, onDots),
      mode: "markers",
      marker: { color, size: 6, opacity: 0.65 },
      ...hover(onDots.map((n) => `${dots.name[n]}: ${rounded(dots.value[n], 3)}`)),
    };
    const told = hover(x.map((time, n) => `${name}, ${when(time)}: ${rounded(y[n], 3)}`));
    const banded = lines.error && onCourse(tracks).length <= MOST_BANDS;
    const own = [banded && band, { ...line, ...told, marker: { size: 4 } }, points].filter(Boolean);
    return own.map((trace) => ({ ...trace, legendgroup: color }));
  });
  return chart(parent, height, traces, { xaxis: titled(data.units.time), yaxis: titled(unit) });
}

/** The conditions that were seen only at an end point, beside the others at those times.
 *  Of too many, it keeps the first condition and those that stand out most. */
function endPointChart(parent, tracks, lines, dots, unit, small) {
  const key = (set, n) => `${set.track[n]} ${set.time[n]}`;
  const sampled = where(lines.time, (_, n) => lines.sampled?.[n] ?? true);
  const loose = sampled.filter((n) => !tracks[lines.track[n]].course || lines.time[n] === Infinity);
  const times = new Set(pick(lines.time, loose));
  const all = sampled.filter((n) => times.has(lines.time[n]));
  const median = pick(lines.value, all).sort((a, b) => a - b)[all.length >> 1];
  const distance = (n) => (lines.track[n] ? Math.abs(lines.value[n] - median) : Number.MAX_VALUE);
  const shown = all.toSorted((a, b) => distance(b) - distance(a)).slice(0, small ? 10 : 64);
  shown.sort((a, b) => lines.time[a] - lines.time[b] || lines.value[a] - lines.value[b]);
  const places = new Map(shown.map((n, place) => [key(lines, n), place]));
  const names = shown.map((n) =>
    [tracks[lines.track[n]].name, times.size > 1 && when(lines.time[n])].filter(Boolean).join(", "),
  );
  const traces = [
    {
      y: pick(lines.value, shown),
      error_y: lines.error && {
        array: shown.map((n) => 2 * lines.error[n]),
        width: 0,
        color: GREY,
      },
      mode: "markers",
      marker: {
        symbol: "line-ew-open",
        size: shown.length > 40 ? 8 : 12,
        color: INK,
        line: { width: 2.5 },
      },
      ...hover(shown.map((n, place) => `${names[place]}: ${rounded(lines.value[n], 3)}`)),
    },
  ];
  if (dots) {
    const drawn = where(dots.track, (_, n) => places.has(key(dots, n)));
    traces.unshift({
      x: drawn.map((n) => places.get(key(dots, n))),
      y: pick(dots.value, drawn),
      mode: "markers",
      marker: { color: drawn.map((n) => tracks[dots.track[n]].colour), size: 7, opacity: 0.65 },
      ...hover(drawn.map((n) => `${dots.name[n]}: ${rounded(dots.value[n], 3)}`)),
    });
  }
  const at = times.size === 1 ? `At ${when([...times][0])}` : "End points";
  const title = shown.length < all.length ? `${at}: ${shown.length} of ${all.length}` : at;
  return chart(parent, shown.length > 10 ? 420 : 280, traces, {
    xaxis: titled(title, {
      ...named(names),
      tickfont: { size: 11 },
      showgrid: false,
      range: [-0.7, shown.length - 0.3],
    }),
    yaxis: titled(unit),
  });
}

/** Draw a course, the end points, or both. A `small` chart shows only the first of those. */
function profile(parent, tracks, lines, dots, unit, small) {
  const courses = onCourse(tracks).length;
  if (courses) courseChart(parent, small ? 230 : 280, tracks, lines, dots, unit);
  const loose = courses < tracks.length || lines.time.includes(Infinity);
  if (loose && !(small && courses)) endPointChart(parent, tracks, lines, dots, unit, small);
}

/** Each of these returns whether the page holds that gene's values. */
function drawExpression(parent, gene, small) {
  const values = rowOf(data.expression, gene);
  if (!values) return false;
  const dots = { ...data.points, value: values.slice(0, data.points.time.length) };
  const lines = { ...data.fit, value: values.slice(data.points.time.length) };
  profile(parent, data.tracks, lines, dots, data.units.fitted, small);
  return true;
}

function drawActivity(parent, gene, small) {
  const value = rowOf(data.activity?.values, gene);
  if (!value) return false;
  const lines = { ...data.activity, value, error: rowOf(data.activity.errors, gene) };
  profile(parent, data.activity.tracks, lines, null, "Activity", small);
  return true;
}

/** Red above zero and blue below it. Each row is a gene. */
function heatmap(parent, genes, z, texts, scaleTitle, layout, more) {
  const sizes = z
    .flat()
    .map(Math.abs)
    .sort((a, b) => a - b);
  const reach = Math.max(sizes[Math.floor(0.99 * (sizes.length - 1))], layout.least, 1e-6);
  const trace = {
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
      title: { text: scaleTitle, side: "right", font: { size: 13 } },
      thickness: 12,
      outlinewidth: 0,
    },
    customdata: z.map((row, n) => row.map(() => genes[n])),
    hovertext: texts.map((row) => row.map(plain)),
    hoverinfo: "text",
    hoverongaps: false,
    ...more,
  };
  const bare = { showgrid: false, showline: false, ticks: "" };
  return chart(parent, layout.extra + 19 * Math.max(genes.length, 8), [trace], {
    ...layout,
    xaxis: { ...bare, ...layout.xaxis },
    yaxis: named(genes.map(nameOf), { ...bare, autorange: "reversed" }),
  });
}

/** Lines from (x, y) to (x + dx, y + dy), with a head at the end. */
function arrows({ x, y, dx, dy }, color, head = "arrow", more = {}) {
  const places = Array.from(x, (_, n) => n);
  return {
    x: places.flatMap((n) => [x[n], x[n] + dx[n], null]),
    y: places.flatMap((n) => [y[n], y[n] + dy[n], null]),
    mode: "lines+markers",
    line: { color, width: 1.2, ...more },
    marker: {
      symbol: head,
      angleref: "previous",
      size: places.flatMap(() => [0, 8, 0]),
      color,
      opacity: 1,
      line: { color, width: head === "arrow" ? 0 : 2 },
    },
    hoverinfo: "skip",
  };
}
