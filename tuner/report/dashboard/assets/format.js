// Spells numbers and names.

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const TENTHS = new Intl.NumberFormat("en", { minimumFractionDigits: 1, maximumFractionDigits: 1 });
const THREE_DIGITS = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export const whole = WHOLE.format;
export const tenths = TENTHS.format;
export const rounded = THREE_DIGITS.format;

export function factor(ratio) {
  return `${ratio.toFixed(2)}×`;
}

export function percent(share) {
  const spell = share > 0 && share < 0.01 ? tenths : whole;
  return `${spell(100 * share)}%`;
}

export function count(number, noun, plural = `${noun}s`) {
  return `${whole(number)} ${number === 1 ? noun : plural}`;
}

export function unitFor(us) {
  if (us >= 1e6) return { name: "s", us: 1e6 };
  return us >= 1e3 ? { name: "ms", us: 1e3 } : { name: "µs", us: 1 };
}

export function duration(us) {
  const unit = unitFor(us);
  return `${rounded(us / unit.us)} ${unit.name}`;
}

/** IREE's names all start alike: `main$async_dispatch_7_matmul` becomes `#7 matmul`. */
export function shortName(name) {
  return name.replace(/[\w$]*_dispatch_(\d+)_/, "#$1 ");
}

export function clipped(text, length) {
  const letters = [...text];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : text;
}
