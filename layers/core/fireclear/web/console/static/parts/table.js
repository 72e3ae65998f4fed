// Tables. On a phone each row becomes a card, whose cells carry their column's title.

import { take } from "../client/api.js";
import { arrange, button, empty, fill, h, note, setText } from "./dom.js";
import { time } from "./format.js";

export const PAGE = 50;
const REFRESH_MS = 10_000;

export const row = (titles, cells) =>
  h(
    "tr",
    {},
    titles.map((title, at) =>
      h("td", { "data-title": title, class: title ? null : "actions" }, h("div", {}, cells[at])),
    ),
  );

export const table = (titles, body, kind = "cards") =>
  h(
    "table",
    { class: kind },
    h(
      "thead",
      {},
      h(
        "tr",
        {},
        titles.map((title) =>
          h("th", { scope: "col", "aria-label": title ? null : "Actions" }, title),
        ),
      ),
    ),
    body,
  );

/** A list from the API, a page at a time. While only its first page shows, it refreshes itself. */
export function pagedTable({ titles, list, cells, nothing, signal }) {
  const body = h("tbody");
  const grid = table(titles, body);
  const [content, status] = [h("div", { class: "panel" }, empty("", "Loading…")), note()];
  const fault = h("p", { class: "fault", role: "alert" });
  const more = button("Show more", () => load(found.length - 1 + PAGE, true), { hidden: true });
  const refresh = button("Refresh", () => reload(), { class: "quiet" });
  let [found, wanted, rows, iterator, loading] = [[], PAGE, new Map(), null, null];

  // One extra item is read, to find out whether there are more.
  async function load(most, isNextPage) {
    if (isNextPage && loading) return;
    const attempt = (loading = {});
    if (!isNextPage) iterator = list();
    const kept = isNextPage ? found : [];
    try {
      const taken = await take(iterator, most + 1 - kept.length);
      if (attempt !== loading) return;
      [found, wanted] = [[...kept, ...taken], most];
      if (!isNextPage) setText(status, `As of ${time(Date.now())}`);
      draw();
    } catch (error) {
      if (attempt !== loading) return;
      setText(fault, error.message);
      content.classList.add("stale");
      more.hidden = true;
      if (!rows.size) fill(content, empty("Could not load this list", ""));
    }
    loading = null;
  }

  function draw() {
    rows = new Map(
      found.slice(0, wanted).map((item) => {
        const key = JSON.stringify(item);
        return [key, rows.get(key) ?? row(titles, cells(item))];
      }),
    );
    arrange(body, [...rows.values()]);
    arrange(content, [rows.size ? grid : empty(...nothing)]);
    content.classList.remove("stale");
    setText(fault, "");
    more.hidden = found.length <= wanted;
  }

  const reload = (most = wanted) => load(most, false);
  const timer = setInterval(() => {
    if (wanted === PAGE && !loading && !document.hidden) reload();
  }, REFRESH_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  reload();
  const element = h("div", {}, fault, content, h("div", { class: "foot" }, more, status, refresh));
  return { element, reload };
}
