// Each slice: the world axes through, across and up it, and what lies at its left and right edges.
const PLANES = [[0, 1, 2, "PA"], [1, 0, 2, "LR"], [2, 0, 1, "LR"]];
const MOST_SHARES = 6;

async function unpack(text, Type) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Type(await new Response(inflated).arrayBuffer());
}

async function start() {
  const { size, step, origin, labels, ramps, arrays } = data;
  const [rows, slots] = await Promise.all([arrays.rows, arrays.slots].map((a) => unpack(a, Int32Array)));
  const [grey, probabilities, uncertainty] = await Promise.all(
    [arrays.grey, arrays.probabilities, arrays.uncertainty].map((a) => unpack(a, Uint8Array)));
  const canvases = all("canvas"), slice = new OffscreenCanvas(size, size);
  const sample = ([i, j, k]) => (i * size + j) * size + k;
  const millimetres = (axis) => (origin[axis] + step * at[axis]).toFixed(1);
  let at = [...data.start], layer = "labels";

  function colourOf(row, structure) {
    if (layer === "labels") return (labels[slots[row] - 1] ?? data.unlabelled).color;
    const percent = layer === "uncertainty" ? uncertainty[row] : probabilities[row * labels.length + structure];
    if (percent >= data.faint || (layer === "uncertainty" && slots[row])) return ramps[layer][percent];
  }

  function drawSlice(canvas, [through, across, up, ends]) {
    const pixels = new ImageData(size, size), point = [...at];
    const opacity = byId("opacity").value / 100, structure = byId("structure").selectedIndex;
    for (let p = 0; p < size * size; p++) {
      point[across] = p % size;
      point[up] = size - 1 - Math.floor(p / size);
      const row = rows[sample(point)], under = grey[sample(point)], colour = row >= 0 && colourOf(row, structure);
      const cover = opacity * (layer === "labels" && !slots[row] ? data.unlabelled.opacity : 1);
      for (let c = 0; c < 3; c++) {
        const over = colour ? parseInt(colour.slice(1 + 2 * c, 3 + 2 * c), 16) : under;
        pixels.data[4 * p + c] = under + cover * (over - under);
      }
      pixels.data[4 * p + 3] = 255;
    }
    slice.getContext("2d").putImageData(pixels, 0, 0);
    const pen = canvas.getContext("2d"), edge = canvas.width, zoom = edge / size;
    pen.imageSmoothingEnabled = false;
    pen.drawImage(slice, 0, 0, edge, edge);
    const x = Math.round((at[across] + 0.5) * zoom), y = Math.round(edge - (at[up] + 0.5) * zoom), gap = 12;
    pen.fillStyle = "#ffffffa0";
    for (const arm of [[x - 1, 0, 2, y - gap], [x - 1, y + gap, 2, edge], [0, y - 1, x - gap, 2], [x + gap, y - 1, edge, 2]])
      pen.fillRect(...arm);
    pen.font = "600 26px system-ui, sans-serif";
    const marks = [[ends[0], 18, 40], [ends[1], edge - 38, 40], [`${"xyz"[through]} = ${millimetres(through)}`, 18, edge - 20]];
    for (const [text, left, base] of marks) {
      pen.fillStyle = "#00000088";
      pen.fillRect(left - 7, base - 26, pen.measureText(text).width + 14, 34);
      pen.fillStyle = "white";
      pen.fillText(text, left, base);
    }
  }

  function readOut() {
    const row = rows[sample(at)];
    byId("position").textContent = `At ${[0, 1, 2].map(millimetres).join(", ")} mm`;
    if (row < 0) return byId("readout").replaceChildren(element("p", { className: "muted" }, "Outside the seed"));
    const shares = labels.map((label, k) => ({ ...label, percent: probabilities[row * labels.length + k] }))
      .filter((share) => share.percent).sort((a, b) => b.percent - a.percent).slice(0, MOST_SHARES);
    const doubt = uncertainty[row] ? `${uncertainty[row]}%` : "less than 1%";
    byId("readout").replaceChildren(
      element("p", {}, element("b", {}, labels[slots[row] - 1]?.name ?? "No structure"),
        data.calibrated ? `, with a ${doubt} chance of being wrong` : ". These shares are not calibrated probabilities."),
      ...shares.map(({ name, color, percent }) => element("div", { className: "share" }, element("span", {}, name),
        element("i", { style: `width: ${percent}%; background: ${color}` }), element("span", {}, `${percent}%`))));
  }

  function draw() {
    at = at.map((index) => Math.min(Math.max(index, 0), size - 1));
    for (const button of all("[data-layer]")) button.setAttribute("aria-pressed", button.dataset.layer === layer);
    byId("structure").hidden = layer !== "probability";
    byId("scale").hidden = layer === "labels";
    byId("ramp").style.background = ramps[layer] ? `linear-gradient(to right, ${ramps[layer]})` : "";
    canvases.forEach((canvas, n) => drawSlice(canvas, PLANES[n]));
    readOut();
  }

  function goTo(structure) {
    byId("structure").selectedIndex = structure;
    at = [...labels[structure].centre];
    draw();
  }

  canvases.forEach((canvas, n) => {
    const [through, across, up] = PLANES[n];
    canvas.onpointerdown = canvas.onpointermove = (event) => {
      if (event.buttons !== 1) return;
      at[across] = Math.floor(size * event.offsetX / canvas.clientWidth);
      at[up] = size - 1 - Math.floor(size * event.offsetY / canvas.clientHeight);
      draw();
    };
    canvas.onwheel = canvas.onkeydown = (event) => {
      const move = event.key ? { ArrowUp: 1, ArrowRight: 1, ArrowDown: -1, ArrowLeft: -1 }[event.key] : -Math.sign(event.deltaY);
      if (!move || document.activeElement !== canvas) return;  // otherwise the page scrolls, as usual
      event.preventDefault();
      at[through] += move;
      draw();
    };
  });
  for (const button of all("[data-layer]")) button.onclick = () => { layer = button.dataset.layer; draw(); };
  for (const button of all("[data-structure]")) button.onclick = () => goTo(Number(button.dataset.structure));
  byId("structure").onchange = (event) => goTo(event.target.selectedIndex);
  byId("opacity").oninput = draw;
  draw();
}
start();
