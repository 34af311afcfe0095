// Fill each part of the page that report.html has. They are drawn in turn, so that it stays usable.

function components(parent) {
  const { points, fit, shares } = data.components;
  const told = (set, n) => `${data.tracks[set.track[n]]?.name ?? ""}, ${when(set.time[n])}`;
  const layers = [-1, ...data.tracks.keys()].map((track) => {
    const { colour: color = GREY, course } = data.tracks[track] ?? {};
    const dots = where(data.points.track, (each) => each === track);
    const path = where(
      data.fit.track,
      (each, n) => each === track && (course || data.fit.sampled[n]),
    );
    const marked = where(path, (n, place) => data.fit.sampled[n] && place > 0);
    const labelled = course && onCourse(data.tracks).length <= 4 && marked.length <= 8;
    const samples = {
      x: pick(points[0], dots),
      y: pick(points[1], dots),
      mode: "markers",
      marker: { color, size: 9, opacity: track < 0 ? 0.25 : 0.6 },
      ...hover(dots.map((n) => `${data.points.name[n]} (${told(data.points, n)})`)),
    };
    const fitted = {
      x: pick(fit[0], path),
      y: pick(fit[1], path),
      mode: course ? "lines+markers" : "markers",
      line: { color, width: 2 },
      marker: {
        color,
        opacity: 1,
        symbol: course ? "arrow" : "x-thin",
        angleref: course ? "previous" : "up",
        line: { color, width: course ? 0 : 1.5 },
        size: path.map((_, place) => (!course ? 7 : place === path.length - 1 ? 14 : 0)),
      },
      ...hover(path.map((n) => `Fit: ${told(data.fit, n)}`)),
    };
    const times = labelled ? apart(pick(path, marked), fit, data.components.reach) : [];
    const texts = {
      x: pick(fit[0], times),
      y: pick(fit[1], times),
      text: times.map((n) => plain(when(data.fit.time[n]))),
      mode: "text",
      textposition: "top right",
      textfont: { color: INK, size: 12, shadow: "auto" },
      hoverinfo: "skip",
      cliponaxis: false,
    };
    const start = {
      x: fitted.x.slice(0, course ? 1 : 0),
      y: fitted.y.slice(0, course ? 1 : 0),
      mode: "markers",
      marker: { color, symbol: "square", size: 8, line: { color: INK, width: 1 } },
      hoverinfo: "skip",
    };
    return {
      course,
      traces: [samples, fitted, start, texts].map((each) => ({ ...each, legendgroup: color })),
    };
  });
  layers.sort((a, b) => Boolean(a.course) - Boolean(b.course));
  const traces = [0, 1, 2, 3].flatMap((level) => layers.map((layer) => layer.traces[level]));
  const others = data.tracks.some((track) => track.colour === GREY);
  const coloured = data.tracks.filter((track) => track.colour !== GREY);
  parent.append(
    legend([...coloured, ...(others ? [{ name: "other conditions", colour: GREY }] : [])]),
  );
  const [xaxis, yaxis] = shares.map((share, n) =>
    titled(`Component ${n + 1} (${Math.round(100 * share)}% of the variance)`),
  );
  chart(parent, 460, traces, { xaxis, yaxis, margin: { l: 10, r: 40, t: 20, b: 10 } });
}

/** Of these points on a path, those far enough from every earlier label to carry their own. */
const labelPlaces = [];
function apart(points, [x, y], [wide, high]) {
  return points.toReversed().filter((n) => {
    const near = (m) => Math.abs(x[n] - x[m]) < 0.06 * wide && Math.abs(y[n] - y[m]) < 0.06 * high;
    return !labelPlaces.some(near) && labelPlaces.push(n);
  });
}

function activityMap(parent) {
  const { tracks, track, time, values, leading } = data.activity;
  const timed = new Set(time).size > 1;
  const byCourse = tracks.length <= 6 && onCourse(tracks).length === tracks.length;
  // A column of null leaves a gap between two conditions.
  const columns = [...tracks.keys()].flatMap((number) => {
    const own = where(track, (each) => each === number).sort((a, b) => time[a] - time[b]);
    const parted = number && (tracks[number].course || tracks[number - 1].course);
    return parted ? [null, ...own] : own;
  });
  const z = leading.map((gene) => {
    const row = rowOf(values, gene);
    const mean = row.reduce((sum, value) => sum + value) / row.length;
    return columns.map((n) => (n === null ? null : row[n] - mean));
  });
  const names = columns.map((n) =>
    n === null ? "" : [tracks[track[n]].name, timed && when(time[n])].filter(Boolean).join(", "),
  );
  const texts = leading.map((gene, row) =>
    names.map((name, n) => `${nameOf(gene)} in ${name}: ${signed(z[row][n])}`),
  );
  const annotations = [...(byCourse && tracks.length > 1 ? tracks.keys() : [])].map((number) => {
    const own = where(columns, (n) => n !== null && track[n] === number);
    const text = short(tracks[number].name, Math.max(10, (120 * own.length) / columns.length));
    const x = (own[0] + own.at(-1)) / 2;
    return { text, x, y: 1, yref: "paper", yanchor: "bottom", showarrow: false };
  });
  const times = columns.map((n) => (time[n] === Infinity ? "steady" : rounded(time[n], 3)));
  const step = Math.ceil(columns.length / (byCourse ? 36 : 104));
  const ticks = (byCourse ? times : names).map((text, n) => (n % step ? "" : text));
  const xaxis = byCourse ? titled(data.units.time) : { tickfont: { size: 10 }, tickangle: -90 };
  heatmap(parent, leading, z, texts, "Activity, less its mean", {
    xaxis: named(ticks, xaxis),
    annotations,
    margin: { l: 10, r: 10, t: 28, b: 10 },
    extra: byCourse ? 90 : 220,
    least: data.activity.faintest,
  });
}

/** Every panel is in place before any is drawn, since a chart takes its width from its panel. */
function panels(parent, genes, tracks, draw) {
  const grid = element("div", "panels");
  parent.append(legend(onCourse(tracks)), grid);
  const made = genes.map((gene) => grid.appendChild(element("div", "", geneButton(gene, "title"))));
  return genes.map((gene, n) => () => {
    if (!draw(made[n], gene, true)) made[n].append(element("p", "quiet", "See its card."));
  });
}

function differences(parent) {
  const body = element("div", "pair");
  const column = (title, tested, { rows, clear }, heading, unit) => {
    const columns = {
      [heading]: (row) => geneButton(row.gene),
      [`#${unit}`]: (row) => change(row.change),
    };
    if (heading === "Regulator") columns["#Share"] = (row) => `${(100 * row.share).toFixed(1)}%`;
    if (rows.some((row) => row.time != null)) {
      if (heading === "Regulator") columns["#Half-way by"] = (row) => when(row.onset ?? Infinity);
      columns["#Largest at"] = (row) => when(row.time ?? Infinity);
    }
    if (tested) columns["#FDR"] = (row) => chance(row.fdr);
    if (rows.some((row) => row.drivers?.length))
      columns["Driven by"] = (row) => geneList(row.drivers);
    const cut = clear > rows.length ? `; the first ${whole(rows.length)} are listed` : "";
    const found = `${whole(clear)} ${clear === 1 ? "differs" : "differ"}${cut}`;
    const words = !clear
      ? "none clearly differs"
      : tested
        ? found
        : "the largest changes, not tested";
    const heads = element("h3", "", title, " ", element("span", "quiet", words));
    return element("div", "", heads, rows.length ? table(rows, columns) : "");
  };
  const show = ({ regulators, genes, tested }) =>
    body.replaceChildren(
      column("Regulators", tested, regulators, "Regulator", "Change in activity"),
      column("Genes", tested, genes, "Gene", data.units.change),
    );
  const option = ({ name, tested, genes }) =>
    new Option(`${name} (${tested ? counted(genes.clear, "gene") : "no replicates"})`, name);
  const choice = element("select", "", ...data.comparisons.map(option));
  choice.ariaLabel = "Comparison";
  choice.onchange = () => show(data.comparisons[choice.selectedIndex]);
  parent.append(data.comparisons.length > 1 ? choice : element("b", "", choice.value), body);
  choice.onchange();
}

function network(parent) {
  const { genes, hubs, x, y, source, target, weight, listed } = data.network;
  const lines = [1, -1, 0].flatMap((sign) =>
    [0, 1].map((known) => {
      const own = where(weight, (size, n) => Math.sign(size) === sign && listed[n] === known);
      const ends = own.map((n) => {
        const [from, to] = [source[n], target[n]];
        const [dx, dy] = [x[to] - x[from], y[to] - y[from]];
        const kept = 1 - (to < hubs ? 0.12 : 0.03) / Math.hypot(dx, dy); // stop short of the name
        return [x[from], y[from], dx * kept, dy * kept];
      });
      const [xs, ys, dx, dy] = [0, 1, 2, 3].map((part) => ends.map((end) => end[part]));
      const dash = known || !data.edges.prior ? "solid" : "dot";
      const colour = sign > 0 ? UP : sign < 0 ? DOWN : GREY;
      return arrows({ x: xs, y: ys, dx, dy }, colour, sign > 0 ? "arrow" : "line-ew", { dash });
    }),
  );
  const annotations = genes.map((gene, n) => {
    const angle = (Math.atan2(y[n], x[n]) * 180) / Math.PI;
    const text = short(nameOf(gene), 14);
    const shared = { text, showarrow: false, captureevents: true };
    const out = 1.04 + 0.017 * Math.min(nameOf(gene).length, 14);
    return n < hubs
      ? { ...shared, x: x[n], y: y[n], bgcolor: "#f2f2f2", bordercolor: INK, borderpad: 3 }
      : { ...shared, x: out * x[n], y: out * y[n], textangle: (x[n] < 0 ? 180 : 0) - angle };
  });
  const axis = { visible: false, range: [-1.3, 1.3], constrain: "domain" };
  const layout = {
    annotations,
    xaxis: axis,
    yaxis: { ...axis, scaleanchor: "x" },
    dragmode: false,
  };
  chart(parent, 580, lines, layout).on("plotly_clickannotation", ({ index }) =>
    lookUp(genes[index]),
  );
}

function hubs(parent) {
  const columns = {
    Regulator: (row) => geneButton(row.gene),
    "#Targets": (row) => whole(row.targets),
    "#Activated": (row) => whole(row.activated),
    "#Repressed": (row) => whole(row.repressed),
  };
  if (data.edges.prior) columns["#Not in the prior"] = (row) => whole(row.new);
  parent.append(table(data.hubs, columns));
}

function knockouts(parent) {
  const moved = (row, sign) =>
    geneList(pick(row.genes, where(row.change, (size) => Math.sign(size) === sign).slice(0, 4)));
  parent.append(
    table(data.knockouts.rows, {
      Regulator: (row) => geneButton(row.regulator),
      "#Genes that clearly move": (row) => whole(row.clear),
      [`#Largest ${data.units.change.replace(/^C/, "c")}`]: (row) => change(row.change[0]),
      "Fall most": (row) => moved(row, -1),
      "Rise most": (row) => moved(row, 1),
    }),
  );
}

function flow(parent) {
  const { x, y, group, groups, time, embedding } = data.flow;
  const marker = group
    ? { color: Array.from(group, (n) => groups[n]?.colour ?? GREY) }
    : {
        color: time ?? GREY,
        colorscale: "Viridis",
        colorbar: time && { title: { text: plain(data.units.time), side: "right" }, thickness: 12 },
      };
  const cells = { x, y, mode: "markers", marker: { ...marker, size: 5, opacity: 0.5 } };
  const axis = (n) => titled(`${embedding} ${n}`, { showticklabels: false, showgrid: false });
  parent.append(legend(groups ?? [], false));
  chart(parent, 540, [{ ...cells, hoverinfo: "skip" }, arrows(data.flow.arrows, INK)], {
    xaxis: axis(1),
    yaxis: axis(2),
  });
}

function fates(parent) {
  const { regulators, groups, shares, changes } = data.fates;
  const z = changes.map((row) => row.map((value) => 100 * value));
  const ticktext = groups.map((name, n) => `${short(name, 20)}<br>${Math.round(100 * shares[n])}%`);
  const texts = z.map((row, n) =>
    row.map((value, m) => `${nameOf(regulators[n])} knock-out, ${groups[m]}: ${signed(value)}`),
  );
  const xaxis = named(groups, titled("Group, and its share without a knock-out", { ticktext }));
  const text = z.map((row) =>
    row.map((value) => (Math.abs(value) < 0.5 ? "" : signed(Math.round(value)))),
  );
  const layout = { xaxis, extra: 130, least: 5 };
  heatmap(parent, regulators, z, texts, "Change (percentage points)", layout, {
    text,
    texttemplate: "%{text}",
  });
}

const PARTS = {
  components,
  flow,
  fates,
  "activity-map": activityMap,
  "activity-panels": (parent) =>
    panels(parent, data.activity.featured, data.activity.tracks, drawActivity),
  comparison: differences,
  "gene-panels": (parent) =>
    panels(parent, data.featured, data.tracks, (panel, gene) =>
      (gene < data.measured ? drawExpression : drawActivity)(panel, gene, true),
    ),
  rings: network,
  hubs,
  "knockout-table": knockouts,
};

(async () => {
  const steps = Object.keys(PARTS)
    .filter(byId)
    .map((id) => () => PARTS[id](byId(id)));
  while (steps.length) {
    await new Promise((resume) => setTimeout(resume));
    try {
      steps.unshift(...(steps.shift()() ?? []));
    } catch (error) {
      reportError(error); // one broken chart should not hide the rest
    }
  }
  document.body.classList.add("drawn");
})();
