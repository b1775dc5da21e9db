// Where the time goes, before and after tuning.

import { count, duration, factor, percent, shortName, unitFor } from "format";
import { LEGEND, color, draw, drawNothing, hover, labelAxis } from "plot";
import { byKind, kindOf, sum } from "rows";

const COSTLIEST = 12;
const LEAST_ROWS = 5; // so that a few bars do not swell to fill the chart
const THINNEST_OUTLINED = 0.002; // of the whole; an outline would hide anything thinner
const UNTIMED = "No run logged times for these.";

export function describe(row) {
  const gain = row.tuned ? ` → ${duration(row.tuned)}, ${factor(row.speedup)}` : ", as the default";
  return hover(row.name, `${count(row.calls, "call")} of ${duration(row.before)}${gain}`);
}

/** Two bars, with a segment for each dispatch. */
export function drawTotals(rows, onChoice) {
  const before = sum(rows, (row) => row.totalBefore);
  const after = sum(rows, (row) => row.totalAfter);
  if (!before) return drawNothing("totals", UNTIMED);
  const unit = unitFor(before);
  const traces = byKind(rows).map(([kind, members]) => {
    const segments = [
      ...members.map((row) => ({ row, bar: 0, us: row.totalBefore })),
      ...members.map((row) => ({ row, bar: 1, us: row.totalAfter })),
    ];
    const widths = segments.map(({ us }) => (us > THINNEST_OUTLINED * before ? 0.75 : 0));
    return {
      type: "bar",
      orientation: "h",
      name: kind,
      x: segments.map(({ us }) => us / unit.us),
      y: segments.map(({ bar }) => bar),
      marker: { color: color(kind), line: { color: color("card"), width: widths } },
      hovertext: segments.map(({ row }) => describe(row)),
      customdata: segments.map(({ row }) => rows.indexOf(row)),
    };
  });
  const layout = {
    barmode: "stack",
    bargap: 0.22,
    showlegend: true,
    legend: { ...LEGEND, traceorder: "normal", itemclick: false, itemdoubleclick: false },
    xaxis: { ticksuffix: ` ${unit.name}`, range: [0, Math.max(before, after) / unit.us] },
    yaxis: labelAxis("totals", [`Default  ${duration(before)}`, `Tuned  ${duration(after)}`]),
  };
  draw("totals", traces, layout, (place) => onChoice(rows[place]));
}

export function drawCostliest(rows, onChoice) {
  const total = sum(rows, (row) => row.totalBefore);
  if (!total) return drawNothing("costliest", UNTIMED);
  const shown = rows.slice(0, COSTLIEST);
  const ends = shown.map((row) => Math.max(row.totalBefore, row.totalAfter));
  const longest = Math.max(...ends);
  const unit = unitFor(longest);
  const places = shown.map((_, place) => place);
  const bars = {
    type: "bar",
    orientation: "h",
    y: places,
    hovertext: shown.map(describe),
    customdata: places,
  };
  const before = {
    ...bars,
    x: shown.map((row) => row.totalBefore / unit.us),
    width: 0.72,
    marker: { color: color("default"), opacity: 0.55 },
  };
  const after = {
    ...bars,
    x: shown.map((row) => (row.tuned ? row.totalAfter / unit.us : null)),
    width: shown.map((row) => (row.after > row.before ? 0.4 : 0.72)), // or it would hide the other
    marker: { color: shown.map((row) => color(kindOf(row))) },
  };
  const speedups = {
    mode: "text",
    x: ends.map((us) => us / unit.us),
    y: places,
    text: shown.map((row) => (row.tuned ? ` ${factor(row.speedup)}` : "")),
    textposition: "middle right",
    textfont: { color: color("text") },
    cliponaxis: false,
  };
  const share = percent(sum(shown, (row) => row.totalBefore) / total);
  const names = shown.map((row) => shortName(row.name));
  const layout = {
    barmode: "overlay",
    margin: { l: 8, r: 48, t: 12, b: 8 },
    xaxis: {
      title: shown.length < rows.length ? `${share} of the default's time` : undefined,
      ticksuffix: ` ${unit.name}`,
      range: [0, longest / unit.us],
    },
    yaxis: labelAxis("costliest", names, LEAST_ROWS),
  };
  draw("costliest", [before, after, speedups], layout, (place) => onChoice(shown[place]));
}
