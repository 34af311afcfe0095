// Finding a gene by any of its names, as people write them.

const SUGGESTIONS = 12;
const GREEK = { α: "a", β: "b", γ: "g", δ: "d", ε: "e", κ: "k", λ: "l" };
const [search, matches] = ["search", "matches"].map(byId);
let spellings;

/** The same for IL-2 and Il2, and for TGF-β1 and TGFB1. */
const looseKey = (text) =>
  text
    .toLowerCase()
    .replace(/[αβγδεκλ]/g, (letter) => GREEK[letter])
    .replace(/[^\p{L}\p{N}]/gu, "");

/** Each name of each gene. One that was dropped has a `reason`, and no `gene`. */
function allSpellings() {
  return (spellings ??= [
    ...data.names.flatMap((name, gene) =>
      [name, ...(data.aliases[gene] ?? [])].map((each) => ({ name: each, gene })),
    ),
    ...data.dropped.map(([reason, name]) => ({ name, reason })),
  ].map((entry) => ({ ...entry, key: looseKey(entry.name) })));
}

const distinct = (entries) =>
  entries.filter(
    ({ gene }, n) => gene === undefined || entries.findIndex((each) => each.gene === gene) === n,
  );

/** The genes that have this very name: as typed, in another case, or in another spelling. */
function named(text) {
  const spelled = text.replace(/alpha|beta|gamma|delta|epsilon|kappa/gi, (word) => word[0]);
  const keys = [text, spelled, text.replace(/^c[- ]/i, "")].map(looseKey); // c-Myc is MYC
  const tests = [
    ({ name, gene }) => name === text && name === data.names[gene],
    ({ name }) => name === text,
    ({ name }) => name.toLowerCase() === text.toLowerCase(),
    ...keys.map((wanted) => ({ key }) => key && key === wanted),
  ];
  const found = tests.map((test) => allSpellings().filter(test));
  return distinct(found.find((entries) => entries.length) ?? []);
}

/** Whether one letter is added, left out or changed, or the letters are the same in another order. */
function alike(a, b) {
  if (Math.abs(a.length - b.length) > 1) return false;
  const first = [...a].findIndex((letter, n) => letter !== b[n]);
  const rest = (text, skipped) => text.slice(first + skipped);
  const edits = [rest(a, 1) === rest(b, 1), rest(a, 1) === rest(b, 0), rest(a, 0) === rest(b, 1)];
  return first < 0 || edits.includes(true) || [...a].sort().join() === [...b].sort().join();
}

/** The name itself comes first, then names that start with the text, then those that hold it. */
function suggestions(text) {
  const [wanted, exact] = [looseKey(text), named(text)];
  const rank = ({ key, reason }) => (key.startsWith(wanted) ? 0 : 2) + (reason ? 1 : 0);
  const holding = allSpellings()
    .filter((entry) => wanted && entry.key.includes(wanted) && !exact.includes(entry))
    .sort((a, b) => rank(a) - rank(b) || a.key.length - b.key.length);
  const found = [...exact, ...holding];
  const near = found.length ? found : allSpellings().filter(({ key }) => alike(key, wanted));
  return distinct(near.slice(0, SUGGESTIONS)).map(suggestion);
}

const entryAddress = ({ name, gene }) => address({ gene: data.names[gene] ?? name });

function suggestion(entry) {
  const { name, gene, reason } = entry;
  const notes = reason
    ? ["was not fitted"]
    : [name !== nameOf(gene) && name, data.regulators.includes(gene) && "regulator"];
  const made = link(entryAddress(entry), "gene", reason ? name : nameOf(gene));
  made.append(element("span", "quiet", ` ${notes.filter(Boolean).join(", ")}`));
  return made;
}

function noSuchGene(text) {
  const example = nameOf(data.featured[0] ?? 0);
  const words = `No gene is called ${text}. The page knows the input's names, such as ${example}.`;
  return element("p", "quiet", words);
}

function suggest() {
  const text = search.value.trim();
  const found = text ? suggestions(text) : [];
  const holds = found.some((each) => looseKey(each.textContent).includes(looseKey(text)));
  const hint = text && !holds && !named(text).length;
  matches.replaceChildren(...(hint ? [noSuchGene(text)] : []), ...found);
}

/** Enter opens a gene only if it is the one that was typed. Otherwise it moves to the list. */
function searchKey(event) {
  const stops = [search, ...matches.querySelectorAll("a")];
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (step) stops[stops.indexOf(event.target) + step]?.focus();
  else if (event.key === "Enter" && event.target === search) {
    const found = named(search.value.trim());
    if (found.length === 1) location.hash = entryAddress(found[0]);
    else stops[1]?.focus();
  } else return;
  event.preventDefault();
}
