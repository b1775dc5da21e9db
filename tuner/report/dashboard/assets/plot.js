// What all charts share: the theme, safe labels, and their way into Plotly.

import { byId } from "dom";
import { clipped } from "format";

export const LEGEND = { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" };

const CONFIG = { displayModeBar: false, responsive: true, showTips: false };
const HOVER_LINE = /.{1,72}/gsu;
const PIXELS_PER_LETTER = 7;

export function color(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

/** Plotly reads tags, entities, `%{...}` and `$...$` in strings. All stored text must pass here. */
export function literal(text) {
  return text.replace(/[<>&%$]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** Hover text from plain lines, of which the first is its title. */
export function hover(...lines) {
  const wrap = (line) => line.match(HOVER_LINE).map(literal).join("<br>");
  const [title, ...rest] = lines.filter(Boolean).map(wrap);
  return [`<b>${title}</b>`, ...rest].join("<br>");
}

/** An axis with a row for each label, from the top. Plotly would merge equal categories. */
export function labelAxis(id, labels, leastRows = 0) {
  const letters = Math.floor((0.45 * byId(id).clientWidth) / PIXELS_PER_LETTER);
  return {
    tickvals: labels.map((_, place) => place),
    ticktext: labels.map((label) => literal(clipped(label, letters))),
    range: [Math.max(labels.length, leastRows) - 0.5, -0.5],
    tickfont: { color: color("text") },
    ticklabelstandoff: 6,
    showgrid: false,
  };
}

/** A logarithmic axis over these values, whose ticks are spelt in full. */
export function logAxis(title, values) {
  const logs = values.map(Math.log10).sort((one, other) => one - other);
  const decades = logs.at(-1) - logs[0];
  const margin = 0.02 + 0.06 * decades;
  return {
    title,
    type: "log",
    range: [logs[0] - margin, logs.at(-1) + margin],
    dtick: decades > 2.5 ? 1 : decades > 0.8 ? "D2" : undefined,
    tickformat: ",~r",
  };
}

export function draw(id, traces, { xaxis, yaxis, ...layout }, onChoice) {
  const chart = byId(id);
  if (chart.classList.contains("empty")) chart.replaceChildren();
  chart.classList.remove("empty");
  Plotly.newPlot(
    chart,
    traces.map((trace) => ({ hoverinfo: trace.hovertext ? "text" : "skip", ...trace })),
    { ...theme(), xaxis: axis(xaxis), yaxis: axis(yaxis), ...layout },
    CONFIG,
  );
  if (onChoice) chart.on("plotly_click", ({ points }) => onChoice(points[0].customdata));
}

/** Says why a chart has nothing to show. */
export function drawNothing(id, reason) {
  const chart = byId(id);
  Plotly.purge(chart);
  chart.classList.add("empty");
  chart.replaceChildren(reason);
}

function theme() {
  const family = getComputedStyle(document.body).fontFamily;
  return {
    font: { family, size: 12, color: color("muted") },
    paper_bgcolor: color("card"),
    plot_bgcolor: color("card"),
    margin: { l: 8, r: 12, t: 12, b: 8 },
    showlegend: false,
    legend: { ...LEGEND },
    dragmode: false,
    hovermode: "closest",
    hoverlabel: {
      align: "left",
      bgcolor: color("page"),
      bordercolor: color("muted"),
      font: { family, size: 12, color: color("text") },
    },
  };
}

function axis({ title, ...settings }) {
  return {
    title: { text: title, standoff: 8, font: { size: 12 } },
    automargin: true,
    gridcolor: color("rule"),
    zeroline: false,
    ...settings,
  };
}
