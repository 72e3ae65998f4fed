import { stack } from "../client/stack.js";

const GAP_MS = 100;

/** Draw now, after changes and each second, but at most ten times a second, until `signal`. */
export function redraw(draw, signal) {
  let waiting = false;
  let last = 0;
  const ask = () => {
    if (waiting) return;
    waiting = true;
    setTimeout(
      () => {
        [waiting, last] = [false, performance.now()];
        if (!signal?.aborted) draw();
      },
      last + GAP_MS - performance.now(),
    );
  };
  const ticker = setInterval(ask, 1_000);
  signal?.addEventListener("abort", () => clearInterval(ticker));
  stack.addEventListener("change", ask, { signal });
  queueMicrotask(draw); // by then the screen is on the page
}
