// Forms that put each of the API's faults beside the field that it names.

import { Problem } from "../client/api.js";
import { h, set, setText } from "./dom.js";

let lastId = 0;

export const input = (name, value, attributes = {}) =>
  h("input", { name, value, autocomplete: "off", spellcheck: "false", ...attributes });

export const textarea = (name, value, attributes = {}) =>
  h(
    "textarea",
    { name, rows: 2, spellcheck: "false", autocapitalize: "off", ...attributes },
    value,
  );

/** An option is a value, or a value and its label. */
export const select = (name, options, chosen, attributes = {}) =>
  h(
    "select",
    { name, ...attributes },
    options.map((option) => {
      const [value, label = value] = [option].flat();
      return h("option", { value, selected: value === chosen }, label);
    }),
  );

export const checkbox = (label, name, checked) =>
  h("label", { class: "check" }, h("input", { type: "checkbox", name, checked }), label);

export function field(label, control, hint) {
  const id = `field-${++lastId}`;
  return h(
    "div",
    { class: "field" },
    h("label", { for: id }, label),
    set(control, { id, "aria-describedby": `${id}-fault ${id}-hint` }),
    h("p", { class: "fault", id: `${id}-fault`, "aria-live": "polite" }),
    h("small", { id: `${id}-hint` }, hint),
  );
}

export function showFault(control, message) {
  set(control, { "aria-invalid": message ? "true" : null });
  setText(control.parentNode.querySelector(".fault"), message);
}

/** A fault's message without the field's name at its start. */
export const cause = (fault) => fault.replace(/^\w+[:,.] ?/, "");

export function form(fields, label, submit) {
  const general = h("p", { class: "fault", role: "alert" });
  const save = h("button", { class: "primary" }, label);
  const element = h("form", { onsubmit }, fields, general, h("div", { class: "buttons" }, save));

  async function onsubmit(event) {
    event.preventDefault();
    if (save.ariaBusy) return;
    save.ariaBusy = "true";
    show([]);
    try {
      await submit(Object.fromEntries(new FormData(element)));
    } catch (error) {
      show(error.faults ?? [error.message]);
      element.querySelector("[aria-invalid]")?.focus();
    }
    save.ariaBusy = null;
  }

  function show(faults) {
    const placed = new Set();
    for (const control of element.querySelectorAll(".field:not([hidden]) > [name]")) {
      const own = faults.filter((fault) => fault.match(/^\w+(?=[:,. ])/)?.[0] === control.name);
      for (const fault of own) placed.add(fault);
      showFault(control, own.map(cause).join("\n"));
    }
    setText(general, faults.filter((fault) => !placed.has(fault)).join("\n"));
  }

  return element;
}

export const labelLines = (labels) =>
  Object.entries(labels)
    .map(([name, value]) => `${name}=${value}`)
    .join("\n");

export function readLabels(lines) {
  const labels = new Map();
  for (const line of lines.split("\n").filter((each) => each.trim())) {
    const [, name, value] = line.match(/^\s*([^=]+?)\s*=\s*(.*?)\s*$/) ?? [];
    if (!name) throw new Problem(422, `labels: write "${line.trim()}" as name=value`);
    if (labels.has(name)) throw new Problem(422, `labels: ${name} is given twice`);
    labels.set(name, value);
  }
  return Object.fromEntries(labels);
}
