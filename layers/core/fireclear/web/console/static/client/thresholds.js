// A row's value and limits, from the `thresholds` that the API gives for its trigger.

import { call, triggerPath } from "./api.js";
import { stack } from "./stack.js";

const KEPT_MS = 30_000;
const OPERATIONS = {
  abs: Math.abs,
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => a / b,
};

const known = new Map();

export const forgetTriggers = () => known.clear();

/** An alert's trigger, or undefined until it is fetched. Only those on screen are fetched. */
export function triggerOf({ source, trigger_name }) {
  const path = triggerPath(source, trigger_name);
  const entry = known.get(path) ?? { at: 0 };
  const inError = stack.source(source)?.triggers_in_error; // refetch when this changes
  if (Date.now() - entry.at > KEPT_MS || inError !== entry.inError) {
    Object.assign(entry, { at: Date.now(), inError });
    known.set(path, entry);
    call("GET", path).then(
      (trigger) => {
        entry.trigger = trigger;
        stack.changed();
      },
      () => {}, // it was deleted, or the banner says that the API is down
    );
  }
  return entry.trigger;
}

/** The comparison that the row breaches, and other limits on its value. Null if there is none. */
export function breachOf(thresholds, data) {
  const all = thresholds
    .map(({ condition, value, operator, limit }) => ({
      condition,
      operator,
      name: spelled(value),
      limitName: typeof limit === "number" ? "" : spelled(limit),
      value: evaluate(value, data),
      limit: evaluate(limit, data),
    }))
    .filter(({ value, limit }) => Number.isFinite(value) && Number.isFinite(limit));
  const excess = ({ value, operator, limit }) =>
    (operator[0] === ">" ? value - limit : limit - value) / (Math.abs(limit) || 1);
  // A breached one first, and then the one that is nearest to its limit.
  const [fire] = all
    .filter(({ condition }) => condition === "fire")
    .sort(
      (a, b) => (excess(b) >= 0) - (excess(a) >= 0) || Math.abs(excess(a)) - Math.abs(excess(b)),
    );
  if (!fire) return null;
  const [clear] = all
    .filter(({ condition, name }) => condition === "clear" && name === fire.name)
    .sort((a, b) => Math.abs(a.limit - fire.limit) - Math.abs(b.limit - fire.limit));
  return { ...fire, clear };
}

function evaluate(term, data) {
  if (typeof term === "number") return term;
  if (typeof term === "string") return Number(data[term] ?? NaN);
  const [operator, ...terms] = term;
  return OPERATIONS[operator](...terms.map((each) => evaluate(each, data)));
}

function spelled(term, isInner = false) {
  if (!Array.isArray(term)) return String(term);
  const [operator, left, right] = term;
  if (operator === "abs") return `abs(${spelled(left)})`;
  const text = `${spelled(left, true)} ${operator} ${spelled(right, true)}`;
  return isInner ? `(${text})` : text;
}
