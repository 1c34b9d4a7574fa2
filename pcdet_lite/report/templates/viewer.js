"use strict";
const element = (id) => document.getElementById(id);
const AXIS = { gridcolor: "#30363d", zeroline: false, automargin: true };
const THEME = {
  paper_bgcolor: "rgba(0,0,0,0)", plot_bgcolor: "rgba(0,0,0,0)", font: { color: "#c9d1d9", family: "system-ui, sans-serif" },
  margin: { l: 10, r: 10, t: 10, b: 10 }, xaxis: AXIS, yaxis: AXIS, showlegend: true, hoverlabel: { namelength: -1 },
  legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemsizing: "constant" },
};
const OPTIONS = { responsive: true, displayModeBar: false };

// Line and marker tell the kinds apart, as well as the colour. Long dashes would swallow whole edges.
const STYLES = {
  true: { color: "#4ade80", dash: "solid", width: 2, symbol: "circle-open" },
  found: { color: "#4f9dff", dash: "solid", width: 5, symbol: "circle" },
  missed: { color: "#ffb020", dash: "solid", width: 7, symbol: "diamond" },
  false: { color: "#ff5c8a", dash: "dot", width: 5, symbol: "x", size: 2.5 },
  ignored: { color: "#8b949e", dash: "solid", width: 2, symbol: "square-open" },
};
// A walk along a box's edges, in half sizes. It ends with the stroke on top that points to the front.
const WALK = [[1, -1, 1], [1, -1, -1], [-1, -1, -1], [-1, -1, 1], [-1, -1, -1], [-1, 1, -1], [-1, 1, 1], [-1, 1, -1],
  [1, 1, -1], [1, -1, -1], [1, 1, -1], [1, 1, 1], [-1, 1, 1], [-1, -1, 1], [1, -1, 1], [1, 1, 1], [1, 0, 1], [0, 0, 1]];

const decoded = (text, Type) => new Type(Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer);
const columns = (rows) => ({ x: rows.map((row) => row[0]), y: rows.map((row) => row[1]), z: rows.map((row) => row[2]) });

function edges([x, y, z, l, w, h, yaw]) {
  const [cos, sin] = [Math.cos(yaw) / 2, Math.sin(yaw) / 2];
  return [...WALK.map(([a, b, c]) => [x + a * l * cos - b * w * sin, y + a * l * sin + b * w * cos, z + (c * h) / 2]), []];
}

function kindOf({ kind, score }, threshold) {
  if (kind === "ignored") return kind;
  if (kind === "label") return score === null || score >= threshold ? "true" : "missed";
  return score < threshold ? null : kind === "hit" ? "found" : kind;
}

function boxTraces(view, threshold) {
  const kinds = new Set([...Object.keys(STYLES), ...view.boxes.map((mark) => kindOf(mark, threshold))]);
  return [...kinds].flatMap((kind) => {
    const marks = view.boxes.filter((mark) => kind && kindOf(mark, threshold) === kind);
    if (!marks.length) return [];
    const { color = kind, dash, width = 4, symbol, size = 4 } = STYLES[kind] ?? {};
    const name = `${STYLES[kind] ? kind : marks[0].name} (${marks.length})`;
    const shared = { type: "scatter3d", name, legendgroup: kind };
    const hovertext = marks.map(({ box, name, score, kind: own }) => [
      `${STYLES[kind] ? kind + " " : ""}${name}${own === "label" || own === "ignored" ? "" : " " + score.toFixed(2)}`,
      `at ${view.origin.map((start, axis) => (start + box[axis]).toFixed(2)).join(", ")}`,
      box.slice(3, 6).map((side) => side.toFixed(2)).join(" × "),
    ].join("<br>"));
    return [
      { ...shared, ...columns(marks.flatMap((mark) => edges(mark.box))), mode: "lines", line: { color, dash, width },
        hoverinfo: "skip", showlegend: false },
      { ...shared, ...columns(marks.map(({ box }) => [box[0], box[1], box[2] + box[5] / 2])), hovertext, hoverinfo: "text",
        mode: view.tracked ? "markers+text" : "markers", marker: { color, symbol, size }, showlegend: !view.tracked,
        text: marks.map((mark) => mark.name), textfont: { color } },
    ];
  });
}

function pointTraces(view, mode) {
  const [x, y, z] = view.xyz.map((text) => decoded(text, Float32Array));
  const cloud = { type: "scatter3d", mode: "markers", hoverinfo: "skip" };
  const size = view.close ? 1.8 : 1;
  if (!view.labels) {
    const marker = { size, symbol: "square", color: z, colorscale: [[0, "#3d4a5c"], [1, "#e6edf3"]] };
    return [{ ...cloud, name: "points", x, y, z, marker, showlegend: false }];
  }
  const [truth, prediction] = ["truth", "prediction"].map((name) => view.labels[name] && decoded(view.labels[name], Int16Array));
  const isWrong = (row) => truth[row] >= 0 && truth[row] !== prediction[row];
  const labels = { truth, prediction, errors: truth?.map((label, row) => (prediction && isWrong(row) ? label : -1)) }[mode];
  const rest = { name: mode === "errors" ? "right" : "no class", color: "#3d4a5c" };
  return [rest, ...view.classes].flatMap(({ name, color }, index) => {
    const own = (column) => column.filter((_, row) => labels[row] === index - 1);
    const title = mode === "errors" && index ? `missed ${name}` : name;
    const trace = { ...cloud, name: title, x: own(x), y: own(y), z: own(z), marker: { size, symbol: "square", color }, hoverinfo: "name" };
    return trace.x.length ? [trace] : [];
  });
}

function draw() {
  const view = views[element("frame").selectedIndex], threshold = element("threshold").valueAsNumber;
  const modes = Object.keys(view.labels ?? {});
  element("scores").hidden = view.boxes.every((mark) => mark.score === null);
  element("modes").hidden = modes.length < 2;
  element("shown").textContent = threshold.toFixed(2);
  element("origin").textContent = view.origin.some(Boolean) ? `The axes start at ${view.origin.join(", ")}.` : "";

  const sides = view.bounds.map(([low, high]) => high - low);
  const [x, y, z] = sides.map((side) => (side / Math.max(...sides)) * (view.close ? 1.6 : 3));
  const axis = (range, visible) => ({ range, visible, gridcolor: "#21262d", color: "#6e7681", zeroline: false, showspikes: false });
  const scene = {
    xaxis: axis(view.bounds[0], true), yaxis: axis(view.bounds[1], true), zaxis: axis(view.bounds[2], false),
    aspectmode: "manual", aspectratio: { x, y, z }, dragmode: "turntable",
    camera: { eye: { x: -1.5, y: -0.9, z: 1.1 }, center: { x: 0, y: 0, z: -0.15 } },
  };
  const traces = [...pointTraces(view, modes.length < 2 ? modes[0] : element("mode").value), ...boxTraces(view, threshold)];
  const legend = { x: 0.01, y: 0.99, yanchor: "top" };
  const layout = { template: { layout: THEME }, scene, legend, margin: { l: 0, r: 0, t: 0, b: 0 }, uirevision: String(view.bounds) };
  return Plotly.react("stage", traces, layout, OPTIONS);
}

function show(index) {
  element("frame").selectedIndex = index = (index + views.length) % views.length;
  const slider = element("threshold");
  slider.value = Math.min(slider.valueAsNumber, Math.floor(100 * (views[index].score ?? 1)) / 100);
  draw();
}

// Each plot is drawn when it first comes near the screen, so that the page opens at once.
function whenNear(target, action) {
  const observer = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    observer.disconnect();
    action();
  }, { rootMargin: "600px" });
  observer.observe(target);
}

for (const chart of document.querySelectorAll(".chart")) {
  const [traces, layout] = JSON.parse(chart.firstChild.textContent);
  chart.style.height = `${layout.height ?? 340}px`;
  whenNear(chart, () => Plotly.newPlot(chart, traces, { template: { layout: THEME }, dragmode: false, ...layout }, OPTIONS));
}
const views = JSON.parse(element("views").textContent);
if (views.length) {
  element("threshold").oninput = element("mode").onchange = draw;
  element("frame").onchange = () => show(element("frame").selectedIndex);
  element("previous").onclick = () => show(element("frame").selectedIndex - 1);
  element("next").onclick = () => show(element("frame").selectedIndex + 1);
  for (const row of document.querySelectorAll("tr[data-view]")) {
    row.onclick = () => {
      show(Number(row.dataset.view));
      element("viewer").scrollIntoView();
    };
  }
  whenNear(element("stage"), draw);
}
