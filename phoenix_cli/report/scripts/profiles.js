// One gene's expression or activity in every arm: as courses over time, or as end points.

const MOST_BANDS = 6; // more would hide the lines
const FEW_END_POINTS = 12; // these keep the arms' order, and more are sorted by their values
const MOST_END_POINTS = 64;
const ABOUT_ACTIVITY = "Higher is more active. Any bands and bars are two standard errors.";

const onCourse = (tracks) => tracks.filter((track) => track.course);
const trackKey = (tracks) =>
  tracks.length > 1 ? tracks.map(({ name, colour }) => ({ name, colour, group: colour })) : [];

/** `lines` and `dots` each have `track`, `time` and `value`; lines may have `error`. */
function courseChart(parent, about, { tracks, lines, dots, unit }) {
  const traces = where(tracks, (track) => track.course).flatMap((track) => {
    const { name, colour: color } = tracks[track];
    const of = (set) => where(set.track, (each, n) => each === track && set.time[n] < STEADY);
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
  figure(parent, { ...about, key: trackKey(onCourse(tracks)) }, traces, {
    height: about.small ? 230 : 280,
    xaxis: titled(data.units.time),
    yaxis: titled(unit),
  });
}

/** The conditions that were seen only at an end point, beside the others at those times.
 *  Of too many, it keeps the first condition and those that stand out most. */
function endPointChart(parent, about, { tracks, lines, dots, unit }) {
  const key = (set, n) => `${set.track[n]} ${set.time[n]}`;
  const sampled = where(lines.time, (_, n) => lines.sampled?.[n] ?? true);
  const loose = sampled.filter((n) => !tracks[lines.track[n]].course || lines.time[n] === STEADY);
  const times = new Set(pick(lines.time, loose));
  const all = sampled.filter((n) => times.has(lines.time[n]));
  const median = pick(lines.value, all).sort((a, b) => a - b)[all.length >> 1];
  const distance = (n) => (lines.track[n] ? Math.abs(lines.value[n] - median) : Number.MAX_VALUE);
  const room = about.small ? FEW_END_POINTS : MOST_END_POINTS;
  const shown = all.toSorted((a, b) => distance(b) - distance(a)).slice(0, room);
  const order = all.length > FEW_END_POINTS ? lines.value : lines.track;
  shown.sort((a, b) => lines.time[a] - lines.time[b] || order[a] - order[b]);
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
        size: shown.length > 40 ? 8 : shown.length > 4 ? 12 : 24,
        color: INK,
        line: { width: 2.5 },
      },
      ...hover(shown.map((n, place) => `${names[place]}: ${rounded(lines.value[n], 3)}`)),
    },
  ];
  if (dots) {
    const drawn = where(dots.track, (_, n) => places.has(key(dots, n)));
    traces.unshift({
      x: drawn.map((n) => places.get(key(dots, n)) + 0.25 * jitter(n)),
      y: pick(dots.value, drawn),
      mode: "markers",
      marker: { color: drawn.map((n) => tracks[dots.track[n]].colour), size: 7, opacity: 0.65 },
      ...hover(drawn.map((n) => `${dots.name[n]}: ${rounded(dots.value[n], 3)}`)),
    });
  }
  const [time] = times;
  const at = times.size === 1 && time !== STEADY ? `At ${when(time)}` : "";
  const cut = shown.length < all.length ? `${shown.length} of ${all.length} arms` : "";
  const labels = names.map((name) => short(name, 30));
  figure(parent, about, traces, {
    height: shown.length > FEW_END_POINTS ? 420 : shown.length > 4 ? 300 : 230,
    xaxis: titled([at, cut].filter(Boolean).join(": "), {
      ...labelled(labels),
      tickfont: { size: shown.length > 4 ? 11 : 13 },
      showgrid: false,
      range: [-0.7, shown.length - 0.3],
    }),
    yaxis: titled(unit),
  });
}

/** Draw a course, the end points, or both. A `small` chart shows only the first of those. */
function profile(parent, gene, what, about, values) {
  const { tracks, lines } = values;
  const courses = onCourse(tracks).length;
  const named = (words) => ({
    title: `${words} of ${nameOf(gene)}`,
    heading: about.small ? geneLink(gene) : words,
    ...about,
  });
  if (courses) courseChart(parent, named(what), values);
  const loose = courses < tracks.length || lines.time.includes(STEADY);
  if (loose && !(about.small && courses)) {
    endPointChart(parent, named(courses ? `${what} at the end points` : what), values);
  }
}

/** Each of these returns whether the page holds that gene's values. */
function drawExpression(parent, gene, small) {
  const values = rowOf(data.expression, gene);
  if (!values) return false;
  const dots = { ...data.points, value: values.slice(0, data.points.time.length) };
  const lines = { ...data.fit, value: values.slice(data.points.time.length) };
  const caption = byId("about-expression").textContent.replace(/\s+/g, " ").trim();
  const about = { small, caption, caveat: data.caveats.fit };
  const unit = data.units.fitted;
  profile(parent, gene, "Expression", about, { tracks: data.tracks, lines, dots, unit });
  return true;
}

function drawActivity(parent, gene, small) {
  const value = rowOf(data.activity?.values, gene);
  if (!value) return false;
  const { tracks, errors, unsigned } = data.activity;
  const lines = { ...data.activity, value, error: rowOf(errors, gene) };
  const caption = `${ABOUT_ACTIVITY} ${unsigned.includes(gene) ? data.caveats.sign : ""}`;
  const about = { small, caption, caveat: data.caveats.network };
  profile(parent, gene, "Activity", about, { tracks, lines, dots: null, unit: "Activity" });
  return true;
}

/** Places for figures, side by side. A chart takes its width from its place, so all come first. */
function places(parent, className, count) {
  const made = Array.from({ length: count }, () => element("div"));
  parent.append(element("div", className, ...made));
  return made;
}

/** Return a step for each gene's panel. */
function panels(parent, genes, tracks, draw) {
  parent.append(legend(trackKey(onCourse(tracks))));
  return places(parent, "panels", genes.length).map((panel, n) => () => {
    if (!draw(panel, genes[n], true)) panel.append(geneLink(genes[n]));
  });
}
