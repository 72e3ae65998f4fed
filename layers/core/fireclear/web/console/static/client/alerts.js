// The open alerts: live if they can be, and otherwise as the API last listed them.

import { items, take } from "./api.js";
import { LiveRows } from "./live-rows.js";
import { stack } from "./stack.js";

const POLL_MS = 15_000;
const MOST_LISTED = 5_000;

class OpenAlerts {
  rows = new Map();
  asOf = null; // when the rows were last known to be right
  isTruncated = false; // the API had more alerts than were fetched
  reconnectChanges = null; // what the last reconnect found, until it is dismissed
  #feed = null;
  #listedAt = 0;

  get live() {
    return Boolean(this.#feed?.live);
  }

  /** Whether the alerts come from the API, in which case their values are as they fired. */
  get isListing() {
    return Boolean(this.asOf) && !this.#feed?.loadedAt;
  }

  start() {
    if (stack.center) {
      const request = { sql: "SELECT * FROM fireclear_alerts" };
      let wasLive = false;
      this.#feed = new LiveRows(stack.center, request, (before) => {
        if (before) this.#loaded(before);
        if (this.live || wasLive) this.asOf = stack.center.heardAt;
        wasLive = this.live;
        stack.changed();
      });
    }
    const poll = () => {
      const canWait = this.#feed?.loadedAt || (stack.center && stack.center.state !== "down");
      if (!canWait && Date.now() - this.#listedAt >= POLL_MS) this.#list();
    };
    setInterval(poll, 1_000);
    poll();
  }

  #loaded(before) {
    const after = this.#feed.rows;
    if (before === this.rows) {
      // An alert keeps its id when it clears and fires again, but not its `since`.
      const onlyIn = (some, others) =>
        [...some.values()].filter((alert) => others.get(alert.alert_id)?.since !== alert.since);
      const [opened, cleared] = [onlyIn(after, before), onlyIn(before, after)];
      this.reconnectChanges = { from: this.asOf, to: Date.now(), opened, cleared };
    }
    this.rows = after;
    this.isTruncated = false;
  }

  async #list() {
    this.#listedAt = Infinity;
    const asOf = Date.now();
    try {
      const found = await take(items("/alerts", { limit: 1_000 }), MOST_LISTED + 1);
      if (this.#feed?.loadedAt) return;
      this.isTruncated = found.length > MOST_LISTED;
      this.rows = new Map(found.slice(0, MOST_LISTED).map((alert) => [alert.alert_id, alert]));
      this.asOf = asOf;
    } catch (error) {
      stack.apiError = error.message;
    } finally {
      this.#listedAt = Date.now();
      stack.changed();
    }
  }
}

export const openAlerts = new OpenAlerts();
