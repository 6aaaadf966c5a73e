// Only one page of rows is in the document at a time, however large the cohort; for printing, all of them are.
const PAGE = 100;
const cohort = JSON.parse(byId("data").textContent);
// A row is found by its subject and session with or without their BIDS prefixes, and by its folder.
for (const row of cohort) row.words = [
  `sub-${row.subject}`, row.session && `ses-${row.session}`, row.side, row.status, row.folder, ...row.reasons,
].join(" ").toLowerCase();

const written = (n) => n?.toLocaleString("en") ?? "–";
const pictureOf = (row) => `data:image/png;base64,${row.picture}`;
const scanOf = (row) => [row.session && `session ${row.session}`, row.side].filter(Boolean).join(", ");
const address = (path) => `./${path.split("/").map(encodeURIComponent).join("/")}`;
const badge = (status) => element("span", { className: `badge ${status}` }, status);
const items = (texts) => texts.map((text) => element("li", {}, text));
let shown, first, sorted, examined;

function cell(label, ...children) {
  const made = element("td", {}, ...children);
  made.dataset.label = label;
  return made;
}

function lines(row) {
  const look = row.picture && element("button",
    { className: "plain thumbnail", ariaLabel: `Close look at ${row.subject} ${scanOf(row)}`, onclick: () => examine(row) },
    element("img", { alt: "", src: pictureOf(row) }));
  const main = element("tr", {},
    element("td", { className: "words" },
      element("b", {}, row.report ? element("a", { href: address(row.report) }, row.subject) : row.subject), element("br"),
      badge(row.status), " ", element("small", {}, scanOf(row))),
    element("td", { className: "picture" }, look),
    ...row.sizes.map((size, k) => cell(names[k], size === null ? "" : written(size))));
  const note = element("td", { className: "words note", colSpan: names.length + 2 }, row.reasons.join("\n"));
  return element("tbody", {}, main, ...row.reasons.length ? [element("tr", {}, note)] : []);
}

function list(rows) {
  byId("rows").replaceChildren(byId("rows").tHead);
  for (const row of rows) byId("rows").append(lines(row));
}

// The address keeps the search, the order and the page, so that Back and Reload return to the same list.
function turn(to) {
  first = to > 0 && to < shown.length ? to : 0;
  const page = shown.slice(first, first + PAGE);
  list(page);
  for (const range of all(".range"))
    range.textContent = page.length ? `${written(first + 1)}–${written(first + page.length)} of ${written(shown.length)}` : "none";
  for (const button of all("[data-turn]")) button.ariaDisabled = !shown[first + PAGE * button.dataset.turn];
  const state = `#${new URLSearchParams({ search: byId("search").value, ...sorted, first })}`;
  if (location.hash || byId("search").value || sorted.key in names || first) history.replaceState(null, "", state);
}

function select(from = 0) {
  const { key, sign } = sorted, search = byId("search").value.trim(), wanted = search.toLowerCase().split(/\s+/);
  const rank = (row) => row.sizes[key] === null ? Number.MAX_VALUE : sign * row.sizes[key];
  shown = cohort.filter((row) => wanted.every((word) => row.words.includes(word)));
  if (key !== "order") shown.sort((a, b) => rank(a) - rank(b));
  for (const head of all("[data-key]"))
    head.ariaSort = head.dataset.key === key && key !== "order" ? (sign > 0 ? "ascending" : "descending") : null;
  const order = key === "order" ? "failed and flagged first" : `${sign > 0 ? "smallest" : "largest"} ${names[key]} first`;
  byId("heading").textContent = `Subjects${search && ` matching “${search}”`}, ${order}`;
  turn(from);
}

function restore() {
  const state = new URLSearchParams(location.hash.slice(1)), key = state.get("key");
  byId("search").value = state.get("search") ?? "";
  sorted = { key: /^\d+$/.test(key) && key in names ? key : "order", sign: state.get("sign") === "-1" ? -1 : 1 };
  select(Number(state.get("first")));
}

function examine(row) {
  examined = row;
  const heads = all("#close-look th"), columns = heads.map((head) => head.textContent);
  byId("who").replaceChildren(row.subject, " ", badge(row.status), " ", element("small", {}, scanOf(row)));
  byId("reasons").replaceChildren(...items(row.reasons));
  byId("remarks").replaceChildren(...items(row.remarks.map((n) => remarks[n])));
  for (const [n, image] of all("#pictures img").entries()) {
    image.onload = () => { image.closest("figure").hidden = n * image.naturalWidth >= 3 * image.naturalHeight; };
    image.src = pictureOf(row);  // one stored by release 0.1.0 has only the first of the three rows
  }
  byId("details").replaceChildren(...names.flatMap((name, k) => row.sizes[k] === null ? [] : element("tr", {},
    element("td", { className: "words" }, swatch(colours[k]), name),
    ...[written(row.sizes[k]), ...row.details[k]].map((text, n) => cell(columns[n + 1], text)))));
  for (const [n, head] of heads.entries()) {
    const cells = all(`#details td:nth-child(${n + 1})`), empty = cells.every((cell) => !cell.textContent);
    for (const part of [head, ...cells]) part.hidden = empty;
  }
  byId("files").hidden = !row.folder;
  byId("folder").textContent = row.folder;
  byId("folder").href = `${address(row.folder)}/`;
  byId("report").hidden = !row.report;
  byId("report").href = address(row.report);
  byId("command").textContent = row.command;
  for (const button of all("[data-step]")) button.ariaDisabled = !neighbour(Number(button.dataset.step));
  if (!byId("close-look").open) {
    byId("close-look").showModal();
    byId("close").focus();
  }
}

function neighbour(step) {
  const drawn = shown.filter((row) => row.picture);
  return drawn[drawn.indexOf(examined) + step];
}

for (const head of all("[data-key]")) head.onclick = () => {
  sorted = { key: head.dataset.key, sign: sorted.key === head.dataset.key ? -sorted.sign : 1 };
  select();
};
for (const button of all("[data-turn]")) button.onclick = () => {
  if (button.ariaDisabled === "true") return;  // not `disabled`, which would drop the keyboard's focus
  turn(first + PAGE * button.dataset.turn);
  all(`[data-turn="${button.dataset.turn}"]`)[0].focus();  // from the lower pager, this leads back to the top
};
const stepBy = (step) => neighbour(step) && examine(neighbour(step));
for (const button of all("[data-step]")) button.onclick = () => stepBy(Number(button.dataset.step));
byId("close-look").onkeydown = ({ key }) => { if (/^Arrow(Left|Right)$/.test(key)) stepBy(key === "ArrowLeft" ? -1 : 1); };
byId("close").onclick = () => byId("close-look").close();
byId("search").oninput = () => select();
onbeforeprint = () => byId("close-look").open || list(shown);
onafterprint = () => turn(first);
onhashchange = restore;
restore();
