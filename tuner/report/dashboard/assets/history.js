// A dispatch's speed-up and times across runs and versions of IREE.

import { byId } from "dom";
import { clipped, duration, factor, percent } from "format";
import { color, draw, drawNothing, hover, literal, logAxis } from "plot";

const PIXELS_PER_TICK = 80;
const PIXELS_PER_VERSION = 120;
const UNLOGGED = "No run logged times for this search.";

export function drawSpeedups(history) {
  if (!history.length) return drawNothing("speedups", UNLOGGED);
  if (!history.some((point) => point.speedup)) {
    return drawNothing("speedups", "Every run timed it as IREE's default.");
  }
  const speedups = series(history, "speed-up", "tuned", (point) => point.speedup);
  const regressions = {
    ...series(history, "regressions", "bad", (point) => point.regression && point.speedup),
    mode: "markers",
    marker: { symbol: "triangle-down", size: 15, color: color("bad") },
  };
  const yaxis = { ticksuffix: "×", range: [0, 1.15 * Math.max(...speedups.y)] };
  draw("speedups", [speedups, regressions], { ...runLayout("speedups", history), yaxis });
}

export function drawTimes(history) {
  if (!history.length) return drawNothing("times", UNLOGGED);
  const traces = ["default", "tuned", "vendor"]
    .map((name) => series(history, name, name, (point) => point[`${name}_us`]))
    .filter((trace) => trace.x.length);
  const times = traces.flatMap((trace) => trace.y);
  draw("times", traces, {
    ...runLayout("times", history),
    yaxis: logAxis("µs", times),
    showlegend: true,
    legend: { orientation: "h", x: 0.5, xanchor: "center", yref: "container", y: 0 },
  });
}

/** Of the runs that have this figure. */
function series(history, name, colorName, figure) {
  const points = history.filter(figure);
  return {
    name,
    mode: "lines+markers",
    x: points.map((point) => history.indexOf(point)),
    y: points.map(figure),
    line: { color: color(colorName), width: 2 },
    marker: { size: 7 },
    cliponaxis: false,
    hovertext: points.map(describe),
  };
}

function describe(point) {
  return hover(
    `${point.command}, ${point.finished_at} UTC`,
    `IREE ${point.iree_version}`,
    `Default ${duration(point.default_us)}`,
    point.tuned_us && `Tuned ${duration(point.tuned_us)}, ${factor(point.speedup)}`,
    point.vendor_us && `Vendor ${duration(point.vendor_us)}`,
    point.regression && `Regression: ${percent(point.regression)} below the earlier speed-up`,
  );
}

/** Runs are evenly spaced, with a line wherever IREE's version changes. */
function runLayout(id, history) {
  const runsPerPixel = history.length / byId(id).clientWidth;
  const places = history.map((_, place) => place);
  const stride = Math.ceil(PIXELS_PER_TICK * runsPerPixel);
  const ticks = places.filter((place) => place % stride === 0);
  const starts = places.filter((at) => history[at].iree_version !== history[at - 1]?.iree_version);
  const hasRoom = (place, order) =>
    (starts[order + 1] ?? Infinity) - place >= PIXELS_PER_VERSION * runsPerPixel;
  return {
    margin: { l: 8, r: 12, t: 28, b: 8 },
    xaxis: {
      range: [-0.5, history.length - 0.5],
      tickvals: ticks,
      ticktext: ticks.map((place) => runLabel(history[place])),
      tickangle: 0,
      showgrid: false,
    },
    shapes: starts.slice(1).map(versionLine),
    annotations: starts.filter(hasRoom).map((place) => versionLabel(place, history)),
  };
}

function runLabel(point) {
  const monthAndDay = point.finished_at.slice(5, 10);
  return `${literal(point.command)}<br>${literal(monthAndDay)}`;
}

function versionLine(place) {
  const line = { color: color("muted"), width: 1, dash: "dot" };
  return { type: "line", x0: place - 0.5, x1: place - 0.5, yref: "paper", y0: 0, y1: 1, line };
}

function versionLabel(place, history) {
  return {
    text: literal(clipped(history[place].iree_version, 18)),
    x: place - 0.5,
    xanchor: "left",
    yref: "paper",
    y: 1,
    yanchor: "bottom",
    font: { size: 11 },
    showarrow: false,
  };
}
