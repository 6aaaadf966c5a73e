// Positions are world millimetres. A "row" is a voxel of the seeds, and a "cut" is one row of slices on the page.
const MOST_SHARES = 4;
const CROSS = [[-0.6, 2], [0.6, 2], [0.6, 0.6], [2, 0.6], [2, -0.6], [0.6, -0.6], [0.6, -2], [-0.6, -2], [-0.6, -0.6],
  [-2, -0.6], [-2, 0.6], [-0.6, 0.6]];
const { shape, step, origin, pitch, labels, values, scales } = data;

async function unpack(text, Type) {
  const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Type(await new Response(inflated).arrayBuffer());
}

function drawn(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

const rgb = (colour) => [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
const mix = (from, to, share) => from.map((channel, c) => channel + share * (to[c] - channel));
const millimetres = (x) => x.toFixed(1).replace(/^-0\.0$/, "0.0");
const lowEdge = (axis) => origin[axis] - step / 2;
const clamp = (at) => at.map((x, axis) => Math.min(Math.max(x, origin[axis]), origin[axis] + step * (shape[axis] - 1)));
const sampleAt = (at) => at.map((x, axis) => Math.round((x - origin[axis]) / step));
const offsetOf = ([i, j, k]) => (i * shape[1] + j) * shape[2] + k;

// The part of an axis that a cut shows: all of it, or when zoomed in, a part around the cut's middle.
function span(cut, axis) {
  const whole = step * shape[axis], length = whole / byId("zoom").value;
  return { low: Math.min(Math.max(cut.middle[axis] - length / 2, lowEdge(axis)), lowEdge(axis) + whole - length), length };
}

// The colour of each whole percentage.
function ramp({ colours }) {
  return Array.from({ length: 101 }, (_, percent) => {
    const place = percent / 100 * (colours.length - 1), below = Math.min(Math.floor(place), colours.length - 2);
    return mix(rgb(colours[below]), rgb(colours[below + 1]), place - below);
  });
}

// The crosshair, centroids and points of one slice. SVG's y runs down the page, so it is the world's negated.
function drawMarks(svg, cut, { through, across, up, reach_mm }, withMarks) {
  const { low: left, length: width } = span(cut, across), { low: bottom, length: height } = span(cut, up);
  const unit = height / 100, top = -bottom - height, x = cut.at[across], y = -cut.at[up], gap = 4 * unit;
  svg.setAttribute("viewBox", `${left} ${top} ${width} ${height}`);
  const arms = `M${left} ${y}H${x - gap}M${x + gap} ${y}h${width}M${x} ${top}V${y - gap}M${x} ${y + gap}v${height}`;
  svg.replaceChildren(drawn("path", { class: "crosshair", d: arms }));
  for (const mark of data.marks.filter(({ owner }) => withMarks && owner === cut.owner)) {
    const cx = mark.xyz[across], cy = -mark.xyz[up], depth = Math.abs(mark.xyz[through] - cut.at[through]);
    if (mark.value && depth > reach_mm) continue;
    const cross = CROSS.map(([dx, dy]) => [cx + dx * unit, cy + dy * unit]).join(" ");
    const symbol = mark.value ? ["circle", { class: "centroid", cx, cy, r: 1.2 * unit }] : ["polygon", { class: "point", points: cross }];
    const ring = mark.radius ? [["circle", { class: "radius", cx, cy, r: mark.radius }]] : [];
    for (const layer of ["outline", depth <= pitch / 2 ? "within" : "projected"]) {
      const group = svg.appendChild(drawn("g", { class: layer, color: mark.colour }));
      group.append(...[...ring, symbol].map(([tag, attributes]) => drawn(tag, attributes)));
    }
    if (mark.captions[through])
      svg.append(drawn("text", { x: cx + 3 * unit, y: cy, "font-size": 5 * unit }, mark.captions[through]));
  }
}

async function start() {
  const types = { rows: Int32Array, slots: Int32Array, xyz: Float32Array };
  const { rows, slots, xyz, grey, probabilities, uncertainty } = Object.fromEntries(await Promise.all(
    Object.entries(data.arrays).map(async ([name, text]) => [name, await unpack(text, types[name] ?? Uint8Array)])));
  const slotColours = [data.unlabelled, ...labels].map(({ colour }) => rgb(colour));
  const ramps = { uncertainty: ramp(scales.uncertainty), probability: ramp(scales.probability) };
  const cuts = all(".cut").map((node, n) => ({ node, ...data.cuts[n], middle: data.cuts[n].at, name: "" }));
  const rowAt = (at) => rows[offsetOf(sampleAt(at))];
  const centreOf = (row) => [...xyz.subarray(3 * row, 3 * row + 3)];
  let panel = all("[data-panel]")[0].dataset.panel;

  function colourOf(row, structure) {
    if (panel === "labels") return slotColours[slots[row]];
    const percent = panel === "uncertainty" ? uncertainty[row] : probabilities[row * values.length + structure];
    if (percent >= data.faint || (panel === "uncertainty" && slots[row])) return ramps[panel][percent];
  }

  function drawSlice(slice, cut) {
    const plane = data.planes[slice.dataset.plane], width = shape[plane.across], height = shape[plane.up];
    const pixels = new ImageData(width, height), sample = sampleAt(cut.at);
    const opacity = byId("opacity").value / 100, structure = byId("structure").selectedIndex;
    for (let pixel = 0; pixel < width * height; pixel++) {
      sample[plane.across] = pixel % width;
      sample[plane.up] = height - 1 - Math.floor(pixel / width);
      const row = rows[offsetOf(sample)], under = Array(3).fill(grey[offsetOf(sample)]);
      const over = (row >= 0 && colourOf(row, structure)) || under;
      const cover = opacity * (panel === "labels" && !slots[row] ? data.unlabelled.opacity : 1);
      pixels.data.set([...mix(under, over, cover), 255], 4 * pixel);
    }
    const small = new OffscreenCanvas(width, height), canvas = slice.querySelector("canvas"), pen = canvas.getContext("2d");
    small.getContext("2d").putImageData(pixels, 0, 0);
    pen.imageSmoothingEnabled = false;  // enlarged here, since a printer would blur the voxels
    const [x, y] = [plane.across, plane.up].map((axis) => span(cut, axis));
    const left = (x.low - lowEdge(plane.across)) / step, top = height - (y.low + y.length - lowEdge(plane.up)) / step;
    pen.drawImage(small, left, top, x.length / step, y.length / step, 0, 0, canvas.width, canvas.height);
    drawMarks(slice.querySelector("svg"), cut, plane, panel !== "uncertainty");
    slice.querySelector(".coordinate").textContent = `${"xyz"[plane.through]} = ${millimetres(cut.at[plane.through])}`;
  }

  function readOut(cut) {
    const row = rowAt(cut.at), written = (at) => `${at.map(millimetres).join(", ")} mm`;
    const place = cut.name ? `${cut.name} at ${written(cut.at)}`
      : row < 0 ? `At ${written(cut.at)}` : `Voxel at ${written(centreOf(row))}`;
    const position = element("span", { className: "position" }, place);
    if (row < 0) return [position, element("span", { className: "label" }, "Outside the seed")];
    const doubt = uncertainty[row] ? `${uncertainty[row]}%` : "less than 1%";
    const label = element("span", { className: "label" }, element("b", {}, labels[slots[row] - 1]?.name ?? "No structure"),
      data.calibrated ? `, with a ${doubt} chance of being wrong` : " (shares are not calibrated)");
    const shares = values.map((value, k) => ({
      name: byId("structure").options[k].text,
      colour: labels.find((label) => label.value === value).colour,
      percent: probabilities[row * values.length + k],
    })).filter(({ percent }) => percent).sort((a, b) => b.percent - a.percent).slice(0, MOST_SHARES);
    return [position, label, ...shares.map(({ name, colour, percent }) => element("small", {}, swatch(colour), `${name} ${percent}%`))];
  }

  function drawCut(cut) {
    const inSight = (x, axis) => x >= span(cut, axis).low && x <= span(cut, axis).low + span(cut, axis).length;
    if (!cut.at.every(inSight)) cut.middle = cut.at;
    cut.node.style.setProperty("--zoom", byId("zoom").value);
    for (const slice of all(".slice", cut.node)) drawSlice(slice, cut);
    cut.node.querySelector(".readout").replaceChildren(...readOut(cut));
  }

  function draw() {
    for (const button of all("[data-panel]")) button.ariaPressed = button.dataset.panel === panel;
    byId("structure").hidden = panel !== "probability";
    byId("scale").hidden = panel === "labels";
    if (scales[panel]) {
      byId("caption").textContent = `${scales[panel].caption}:`;
      byId("ramp").style.background = `linear-gradient(to right, ${scales[panel].colours})`;
    }
    cuts.forEach(drawCut);
  }

  // Inside a seed, the cursor goes to the centre of the voxel, so that the position shown is the voxel's.
  function moveTo(cut, at) {
    const row = rowAt(clamp(at));
    Object.assign(cut, { at: row < 0 ? clamp(at) : centreOf(row), name: "" });
    drawCut(cut);
  }

  // On to the next voxel along an axis; outside the seeds, by as much as a voxel.
  function stepAlong(cut, axis, sign) {
    const from = rowAt(cut.at), at = [...cut.at];
    for (let moved = step; moved < step * shape[axis]; moved += step) {
      at[axis] += sign * step;
      if (rowAt(clamp(at)) !== from || (from < 0 && moved >= pitch - 1e-6)) break;
    }
    moveTo(cut, at);
  }

  // A structure's name leads to its centroid exactly, and a point's name to the point.
  function goTo({ at, owner, value, name }) {
    const cut = cuts.find((cut) => cut.owner === owner) ?? cuts[0];
    if (value) byId("structure").selectedIndex = values.indexOf(value);
    Object.assign(cut, { at, middle: at, owner, name: value ? `Centroid of ${name}` : `Point ${name}` });
    draw();
    return cut;
  }

  for (const cut of cuts) for (const slice of all(".slice", cut.node)) {
    const { through, across, up } = data.planes[slice.dataset.plane];
    let depth;  // held during a drag, or the voxel centres of a tilted grid would carry the slice away
    function point(event) {
      const box = slice.getBoundingClientRect(), at = [];
      at[through] = depth ?? cut.at[through];
      at[across] = span(cut, across).low + span(cut, across).length * (event.clientX - box.left) / box.width;
      at[up] = span(cut, up).low + span(cut, up).length * (box.bottom - event.clientY) / box.height;
      moveTo(cut, at);
    }
    slice.onpointerdown = () => { depth = cut.at[through]; };
    slice.onclick = (event) => { point(event); depth = undefined; };
    // A finger that moves scrolls the page.
    slice.onpointermove = (event) => event.buttons === 1 && event.pointerType !== "touch" && point(event);
    const moves = { ArrowLeft: [across, -1], ArrowRight: [across, 1], ArrowDown: [up, -1], ArrowUp: [up, 1], PageDown: [through, -1], PageUp: [through, 1] };
    slice.onwheel = slice.onkeydown = (event) => {
      const move = event.key ? moves[event.key] : event.deltaY && [through, -Math.sign(event.deltaY)];
      if (!move || event.altKey || event.ctrlKey || document.activeElement !== slice) return;  // the browser's own
      event.preventDefault();
      stepAlong(cut, ...move);
    };
  }
  const places = all("[data-go]").map((button) => ({ button, ...JSON.parse(button.dataset.go) }));
  for (const place of places) place.button.onclick = () => goTo(place).node.scrollIntoView({ block: "nearest" });
  for (const button of all("[data-panel]")) button.onclick = () => { panel = button.dataset.panel; draw(); };
  byId("structure").onchange = (event) => places.filter(({ value }) => value === values[event.target.selectedIndex]).forEach(goTo);
  byId("opacity").oninput = draw;
  byId("zoom").oninput = () => { for (const cut of cuts) cut.middle = cut.at; draw(); };
  draw();
}
start();
