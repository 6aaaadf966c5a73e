// Only one page of rows is in the document at a time, however large the cohort.
const PAGE = 100;
const cohort = JSON.parse(byId("data").textContent).map(([subject, side, status, reasons, sizes, picture]) =>
  ({ subject, side, status, reasons, sizes, picture, words: [subject, side, status, ...reasons].join(" ").toLowerCase() }));
let shown = cohort, first = 0, sorted = { key: "order", sign: 1 };

function lines({ subject, side, status, reasons, sizes, picture }) {
  const row = element("tr", { className: reasons.length ? "noted" : "" },
    element("td", { className: "words" }, element("b", {}, subject), element("br"),
      element("span", { className: `badge ${status}` }, status), " ", element("small", {}, side)),
    element("td", {}, picture && element("img", { className: "thumbnail", alt: "", src: `data:image/png;base64,${picture}` })),
    ...sizes.map((size) => element("td", {}, size?.toLocaleString("en") ?? "–")));
  const note = element("td", { className: "words note", colSpan: sizes.length + 2 }, reasons.join("\n"));
  return reasons.length ? [row, element("tr", {}, note)] : [row];
}

function turn(to) {
  first = to;
  const page = shown.slice(first, first + PAGE), count = (n) => n.toLocaleString("en");
  byId("rows").replaceChildren(...page.flatMap(lines));
  byId("range").textContent = page.length ? `${count(first + 1)}–${count(first + page.length)} of ${count(shown.length)}` : "none";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE >= shown.length;
}

function select() {
  const { key, sign } = sorted, wanted = byId("search").value.trim().toLowerCase();
  const rank = (row) => row.sizes[key] === null ? Number.MAX_VALUE : sign * row.sizes[key];
  shown = cohort.filter((row) => row.words.includes(wanted));
  if (key !== "order") shown.sort((a, b) => rank(a) - rank(b));
  for (const head of all("[data-key]"))
    head.ariaSort = head.dataset.key === key && key !== "order" ? (sign > 0 ? "ascending" : "descending") : null;
  turn(0);
}

for (const head of all("[data-key]")) head.onclick = () => {
  sorted = { key: head.dataset.key, sign: sorted.key === head.dataset.key ? -sorted.sign : 1 };
  select();
};
byId("search").oninput = select;
byId("previous").onclick = () => turn(first - PAGE);
byId("next").onclick = () => turn(first + PAGE);
select();
