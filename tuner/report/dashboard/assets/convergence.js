// How a search closed in on its best time.

import { duration } from "format";
import { color, draw, logAxis } from "plot";

const MOST_MARKERS = 2000; // of each kind; a browser takes seconds to draw many more

export function drawConvergence(search, defaultUs) {
  const trials = search.times_us.map((us, place) => ({ number: place + 1, us }));
  const timed = trials.filter((trial) => trial.us);
  const dots = thinned(timed);
  const failed = thinned(trials.filter((trial) => !trial.us));
  const times = [...timed.map((trial) => trial.us), defaultUs].filter(Boolean);
  const yaxis = times.length ? logAxis("µs", times) : { visible: false };
  const traces = [
    {
      name: "trials",
      mode: "markers",
      x: dots.map((trial) => trial.number),
      y: dots.map((trial) => trial.us),
      marker: { color: color("muted"), size: 5, opacity: 0.6 },
      hovertext: dots.map((trial) => `${trial.number}: ${duration(trial.us)}`),
    },
    bestSoFar(timed, trials.length),
    {
      name: "failures",
      mode: "markers",
      yaxis: "y2",
      x: failed.map((trial) => trial.number),
      y: failed.map(() => 1),
      marker: { symbol: "x-thin", size: 6, line: { color: color("bad"), width: 1.5 } },
      cliponaxis: false,
    },
  ];
  draw("convergence", traces, {
    xaxis: {
      title: "Trial",
      range: [0.5, trials.length + 0.5],
      dtick: trials.length < 12 ? 1 : undefined,
    },
    yaxis,
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
    dragmode: "zoom",
    ...(defaultUs ? defaultLine(defaultUs) : {}),
  });
}

function thinned(trials) {
  const stride = Math.ceil(trials.length / MOST_MARKERS);
  return trials.filter((_, place) => place % stride === 0);
}

function bestSoFar(timed, lastNumber) {
  const records = [];
  for (const trial of timed) {
    if (!records.length || trial.us < records.at(-1).us) records.push(trial);
  }
  if (records.length) records.push({ number: lastNumber, us: records.at(-1).us });
  return {
    name: "best",
    mode: "lines",
    x: records.map((trial) => trial.number),
    y: records.map((trial) => trial.us),
    line: { color: color("tuned"), width: 2.5, shape: "hv" },
  };
}

function defaultLine(us) {
  const line = { color: color("text"), width: 1, dash: "dash" };
  const label = {
    text: `default, ${duration(us)}`,
    xref: "paper",
    x: 1,
    y: Math.log10(us),
    bgcolor: color("card"),
    font: { color: color("text") },
    showarrow: false,
  };
  return {
    shapes: [{ type: "line", xref: "paper", x0: 0, x1: 1, y0: us, y1: us, line }],
    annotations: [label],
  };
}
