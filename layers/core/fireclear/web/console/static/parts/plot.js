// A value's last two minutes on screen, against the limits that fire and clear it.

import { h, set } from "./dom.js";

const WINDOW_MS = 120_000;
const SAMPLE_MS = 500;
const MARGIN = 14; // percent of the height

export function plot() {
  const zone = h("rect", { class: "zone", x: 0, width: 100 });
  const [fire, clear] = ["fire", "clear"].map((name) => h("line", { class: name, x1: 0, x2: 100 }));
  const [trace, dot] = [
    h("polyline", { class: "trace" }),
    h("line", { class: "dot", x1: 100, x2: 100 }),
  ];
  const element = h(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
    zone,
    fire,
    clear,
    trace,
    dot,
  );
  let [samples, plotted] = [[], null];

  function draw(breach, isLive) {
    element.classList.toggle("blank", !breach);
    if (!breach) return;
    const { name, value, operator, limit } = breach;
    const now = performance.now();
    // A line across an outage would show values that nobody saw.
    if (name !== plotted || !isLive) samples = [];
    plotted = name;
    samples = samples.filter(({ at }) => now - at < WINDOW_MS);
    if (isLive && !(now - samples.at(-1)?.at < SAMPLE_MS)) samples.push({ at: now, value });

    const clearLimit = breach.clear?.limit ?? limit;
    const near = Math.abs(limit) * 0.04; // so that a slight breach looks slight
    const levels = [
      value,
      limit - near,
      limit + near,
      clearLimit,
      ...samples.map((each) => each.value),
    ];
    const [low, high] = [Math.min(...levels), Math.max(...levels)];
    const y = (level) =>
      MARGIN + (100 - 2 * MARGIN) * (high > low ? (high - level) / (high - low) : 0.5);
    const x = (at) => 100 - (100 * (now - at)) / (now - samples[0].at || 1);
    const level = (line, at) => set(line, { y1: y(at), y2: y(at) });

    const isAbove = operator[0] === ">";
    set(zone, { y: isAbove ? 0 : y(limit), height: isAbove ? y(limit) : 100 - y(limit) });
    level(fire, limit);
    level(clear, clearLimit).classList.toggle("blank", !breach.clear);
    level(dot, value);
    const points = samples.map((each) => `${x(each.at).toFixed(1)},${y(each.value).toFixed(1)}`);
    set(trace, { points: `${points.join(" ")} 100,${y(value)}` });
  }

  return { element, draw };
}
