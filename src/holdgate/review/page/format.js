// Figures and dates in words.

export const number = (value) => value.toLocaleString("en");
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(1)}%`;
export const points = (gain) => `${gain < 0 ? "−" : "+"}${Math.abs(100 * gain).toFixed(1)}`;
export const day = (at) => new Date(at).toLocaleDateString("en", { month: "short", day: "numeric" });
export const moment = (at) => new Date(at).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });

export function dollars(cost) {
  const digits = cost > 0 && cost < 1 ? { maximumSignificantDigits: 2 } : {};
  return cost.toLocaleString("en", { style: "currency", currency: "USD", ...digits });
}
