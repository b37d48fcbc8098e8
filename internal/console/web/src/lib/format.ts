const unknown = "–";
const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function count(n: number | undefined): string {
  return n === undefined ? unknown : whole.format(n);
}

export function compact(n: number): string {
  return short.format(n);
}

export function plural(n: number, noun: string): string {
  return `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
}

export function rate(perSecond = 0): string {
  return `${(perSecond < 100 ? tenths : whole).format(perSecond)}/s`;
}

export function bytes(n: number | undefined): string {
  if (n === undefined) return unknown;
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  const scaled = n / 1024 ** power;
  return `${(scaled < 100 ? tenths : whole).format(scaled)} ${units[power]}`;
}

/** Gives the two largest units: "3h 20m". */
export function duration(milliseconds: number): string {
  const s = Math.max(0, Math.floor(milliseconds / 1000));
  const [m, h, d] = [Math.floor(s / 60), Math.floor(s / 3600), Math.floor(s / 86400)];
  if (d) return `${d}d ${h % 24}h`;
  if (h) return `${h}h ${m % 60}m`;
  return m ? `${m}m ${s % 60}s` : `${s}s`;
}

export function dateTime(milliseconds: number): string {
  return new Date(milliseconds).toLocaleString();
}

/** Shows a string as it is and anything else as JSON. */
export function text(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value);
}
