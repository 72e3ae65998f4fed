// One socket to /center, which reconnects by itself and detects a silent connection.

import { encode } from "./json.js";
import { token } from "./token.js";

const PING_MS = 2_000;
const SILENCE_MS = 4_000;
const LONGEST_WAIT_MS = 5_000;

export class Center {
  state = "connecting"; // or "open", or "down"
  reason = ""; // why it is down
  heardAt = null;
  #url;
  #onChange;
  #socket;
  #subscriptions = new Map();
  #lastId = 0;
  #failures = 0;
  #askedAt = null; // when the oldest unanswered ping was sent

  constructor(url, onChange) {
    this.#url = url;
    this.#onChange = onChange;
    this.#connect();
    setInterval(() => this.#probe(), PING_MS / 2);
  }

  /** `receive` gets the frames, and a `status` frame if the socket is lost. Returns unsubscribe. */
  subscribe(request, receive) {
    const id = ++this.#lastId;
    const message = { action: "subscribe", id, ...request };
    this.#subscriptions.set(id, { message, receive });
    this.#send(message);
    return () => this.#subscriptions.delete(id) && this.#send({ action: "unsubscribe", id });
  }

  #connect() {
    const socket = (this.#socket = new WebSocket(`${this.#url}/center`));
    this.#askedAt = Date.now();
    socket.onopen = () => {
      this.#send({ action: "auth", token: token() });
      this.#send({ action: "ping" });
      for (const { message } of this.#subscriptions.values()) this.#send(message);
    };
    socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    socket.onclose = ({ reason }) => this.#lose(reason || "the connection is down");
  }

  #receive(frame) {
    this.heardAt = Date.now();
    this.#askedAt = null;
    if (frame.type === "pong" && this.state !== "open") {
      this.state = "open";
      this.#failures = 0;
      this.#onChange();
    }
    this.#subscriptions.get(frame.id)?.receive(frame);
  }

  // Silence is timed from a ping, so that throttled timers in a background tab do not look like it.
  #probe() {
    if (!this.#socket) return;
    if (this.#askedAt) {
      if (Date.now() - this.#askedAt >= SILENCE_MS) this.#lose("the server has gone silent");
    } else if (Date.now() - this.heardAt >= PING_MS / 2) {
      this.#askedAt = Date.now();
      this.#send({ action: "ping" });
    }
  }

  #lose(reason) {
    Object.assign(this.#socket, { onopen: null, onmessage: null, onclose: null }).close();
    this.#socket = null;
    this.state = "down";
    this.reason = reason;
    for (const { receive } of this.#subscriptions.values()) {
      receive({ type: "status", connected: false });
    }
    this.#onChange();
    const wait = Math.min(500 * 2 ** this.#failures++, LONGEST_WAIT_MS);
    setTimeout(() => this.#connect(), wait * (0.5 + Math.random() / 2));
  }

  #send(message) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(encode(message));
  }
}
