// The knobs that mattered and the causes of failures, as ranked bars.

import { count, percent, whole } from "format";
import { color, draw, drawNothing, hover, labelAxis, literal } from "plot";

const ROWS = 8;

export function drawKnobs(id, effects) {
  if (!effects.length) return drawNothing(id, "Too few trials, or no knob stood out from chance.");
  const bars = effects.slice(0, ROWS).map(({ knob, share, value }) => ({
    label: value == null ? knob : `${knob} = ${value}`,
    length: share,
    figure: percent(share),
    remarks: [`${percent(share)} of the variance of log time`],
  }));
  drawRanking(id, bars, color("tuned"));
}

export function drawFailures(id, failures) {
  if (!failures.length) return drawNothing(id, "No trial failed.");
  const bars = failures.map((failure) => ({
    label: failure.cause,
    length: failure.count,
    figure: whole(failure.count),
    remarks: [count(failure.count, "trial"), failure.example],
  }));
  drawRanking(id, bars, color("bad"));
}

function drawRanking(id, bars, fill) {
  const trace = {
    type: "bar",
    orientation: "h",
    x: bars.map((bar) => bar.length),
    y: bars.map((_, place) => place),
    width: 0.66,
    marker: { color: fill },
    text: bars.map((bar) => literal(bar.figure)),
    textposition: "outside",
    textfont: { color: color("text") },
    cliponaxis: false,
    hovertext: bars.map((bar) => hover(bar.label, ...bar.remarks)),
  };
  const labels = bars.map((bar) => bar.label);
  draw(id, [trace], {
    margin: { l: 8, r: 52, t: 12, b: 8 },
    xaxis: { visible: false, range: [0, bars[0].length] },
    yaxis: labelAxis(id, labels, ROWS),
  });
}
