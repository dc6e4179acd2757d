const { charts, shared } = JSON.parse(document.getElementById("figures").textContent);
const axis = { automargin: true, ticks: "", ticklabelstandoff: 3, gridcolor: "#e8ecf0", zerolinecolor: "#cbd2d9", title: { standoff: 8 } };
const template = {
  layout: {
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: "#3e4c59" },
    margin: { t: 8, r: 8, b: 8, l: 8 },
    xaxis: axis,
    yaxis: axis,
    legend: { orientation: "h", traceorder: "normal", x: 0, xref: "container", y: 0, yref: "container", yanchor: "bottom", maxheight: 0.45, font: { size: 11 } },
    hoverlabel: { namelength: -1 },
  },
};
const config = { responsive: true, displaylogo: false, modeBarButtons: [["zoomIn2d", "zoomOut2d", "pan2d", "resetScale2d", "toImage"]] };
// A drag must scroll the page on a touch screen.
const dragmode = matchMedia("(pointer: coarse)").matches ? false : "zoom";

function distanceFromView([, element]) {
  const { top, bottom } = element.getBoundingClientRect();
  return Math.max(top - innerHeight, -bottom, 0);
}

// One at a time and the nearest first, so that the page can be read meanwhile, wherever the reader goes.
async function draw() {
  const waiting = [...document.querySelectorAll(".chart").entries()];
  while (waiting.length) {
    const [number, element] = waiting.sort((one, other) => distanceFromView(one) - distanceFromView(other)).shift();
    const { data, layout } = charts[number];
    const traces = data.map((trace) => (trace.shared ? { ...shared[trace.shared] } : trace));
    await Plotly.newPlot(element, traces, { template, dragmode, ...layout }, config);
    await new Promise((resume) => setTimeout(resume));
  }
  document.body.dataset.drawn = "all";
}

draw();
