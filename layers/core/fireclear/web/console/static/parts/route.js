// A screen and its filters are in the address, so that any view can be a link.

import { search } from "../client/api.js";

export function route() {
  const [name, query] = location.hash.slice("#/".length).split("?");
  return { name, query: Object.fromEntries(new URLSearchParams(query)) };
}

export const address = (name, query = {}) => `#/${name}?${search(query)}`.replace(/\?$/, "");

/** Record a change of filter, without building the screen again. */
export const remember = (name, query) => history.replaceState(null, "", address(name, query));
