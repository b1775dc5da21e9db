// How near each dispatch comes to the chip's nominal rates.

import { describe } from "breakdown";
import { rounded } from "format";
import { color, draw, drawNothing, logAxis } from "plot";
import { kindOf } from "rows";

const intensity = (row) => row.flops / row.bytes;
const tflops = (row, us) => row.flops / us / 1e6;

export function drawRoofline(rows, onChoice) {
  const shown = rows.filter((row) => row.flops && row.bytes && row.peakTflops && row.peakGbPerS);
  if (!shown.length) return drawNothing("roofline", "No count of operations was logged for these.");
  const tuned = shown.filter((row) => row.tuned);
  const roofs = roofsOver(shown);
  const intensities = [
    ...shown.map(intensity),
    ...roofs.flatMap((roof) => [roof.ridge / 4, roof.ridge * 4]),
  ];
  const rates = [
    ...shown.flatMap((row) => [tflops(row, row.before), tflops(row, row.after)]),
    ...roofs.flatMap((roof) => [roof.tflops / 4, roof.tflops * 1.3]),
  ];
  const markers = (members, us, marker) => ({
    mode: "markers",
    x: members.map(intensity),
    y: members.map((row) => tflops(row, us(row))),
    marker: { ...marker, size: members.map((row) => diameter(row, shown[0])) },
    hovertext: members.map((row) => `${describe(row)}<br>${rounded(tflops(row, us(row)))} TFLOP/s`),
    customdata: members.map((row) => rows.indexOf(row)),
  });
  const xaxis = logAxis("FLOP per byte", intensities);
  const traces = [
    ...roofs.map((roof) => roofTrace(roof, xaxis.range)),
    gainTrace(tuned),
    markers(shown, (row) => row.before, { symbol: "circle-open", color: color("muted") }),
    markers(tuned, (row) => row.tuned, {
      color: tuned.map((row) => color(kindOf(row))),
      opacity: 0.9,
      line: { color: color("card"), width: 0.75 },
    }),
  ];
  const layout = {
    xaxis,
    yaxis: logAxis("TFLOP/s", rates),
    dragmode: "zoom",
    annotations: roofs.map(roofLabel),
  };
  draw("roofline", traces, layout, (place) => onChoice(rows[place]));
}

/** One for each rate of arithmetic, which differs by element type. */
function roofsOver(rows) {
  const bandwidths = new Map(rows.map((row) => [row.peakTflops, row.peakGbPerS]));
  return [...bandwidths].map(([tflops, gbPerS]) => ({
    tflops,
    gbPerS,
    ridge: (1000 * tflops) / gbPerS,
  }));
}

function roofTrace(roof, [leftLog, rightLog]) {
  const x = [10 ** leftLog, roof.ridge, 10 ** rightLog];
  return {
    mode: "lines",
    x,
    y: x.map((intensity) => Math.min(roof.tflops, (intensity * roof.gbPerS) / 1000)),
    line: { color: color("text"), width: 1.5 },
  };
}

function roofLabel(roof) {
  return {
    text: `${rounded(roof.tflops)} TFLOP/s, ${rounded(roof.gbPerS)} GB/s`,
    xref: "paper",
    x: 1,
    y: Math.log10(roof.tflops),
    yanchor: "bottom",
    showarrow: false,
  };
}

function gainTrace(rows) {
  return {
    mode: "lines",
    x: rows.flatMap((row) => [intensity(row), intensity(row), null]),
    y: rows.flatMap((row) => [tflops(row, row.before), tflops(row, row.tuned), null]),
    line: { color: color("default"), width: 1 },
    opacity: 0.45,
  };
}

/** A marker's area grows with the dispatch's share of the time. */
function diameter(row, costliest) {
  return 5 + 11 * Math.sqrt(row.totalBefore / (costliest.totalBefore || 1));
}
