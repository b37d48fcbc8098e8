/** A template tag that makes each value one segment, whatever characters it holds. */
export function path(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw({ raw: parts }, ...values.map(encodeURIComponent));
}

export type Query = Record<string, string | number | boolean | undefined>;

/** Leaves out what is undefined or empty. */
export function withQuery(base: string, query: Query): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const text = new URLSearchParams(given.map(([key, value]) => [key, String(value)])).toString();
  return text ? `${base}?${text}` : base;
}
