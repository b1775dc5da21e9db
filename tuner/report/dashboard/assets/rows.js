// A workload's rows, with the ratios and totals that follow from their times.

const KINDS = ["gemm", "conv", "attention", "reduction", "elementwise", "other"];

/** The costliest first. A figure that a row lacks is null. */
export function readRows(section, workload) {
  const rows = workload.rows.map((row) => readRow(section, row));
  return rows.sort((one, other) => other.totalBefore - one.totalBefore);
}

function readRow(section, { figures, ...row }) {
  const before = figures?.default_us ?? null;
  const after = figures?.tuned_us ?? before;
  return {
    id: figures?.dispatch_id,
    name: row.name,
    kind: figures?.kind ?? null,
    calls: figures?.calls ?? null,
    before,
    after,
    tuned: figures?.tuned_us ?? null,
    vendor: row.vendor_us,
    speedup: figures?.tuned_us ? before / after : null,
    vendorShare: row.vendor_us && row.vendor_us / after,
    totalBefore: figures && before * figures.calls,
    totalAfter: figures && after * figures.calls,
    flops: figures?.flops,
    bytes: figures?.traffic_bytes,
    peakTflops: figures?.peak_tflops,
    peakGbPerS: figures?.peak_gb_per_s,
    regression: row.regression,
    rewrite: row.rewrite,
    search: section.searches[row.search] ?? null,
    history: section.histories[row.history] ?? [],
  };
}

/** Also the name of the row's colour. */
export function kindOf(row) {
  return KINDS.includes(row.kind) ? row.kind : "other";
}

export function byKind(rows) {
  const groups = KINDS.map((kind) => [kind, rows.filter((row) => kindOf(row) === kind)]);
  return groups.filter(([, members]) => members.length);
}

export function sum(items, figure) {
  return items.reduce((total, item) => total + figure(item), 0);
}
