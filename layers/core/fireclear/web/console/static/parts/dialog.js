import { button, fill, h } from "./dom.js";

/** A modal dialog that removes itself when it closes. */
export function dialog(title, content, kind = "") {
  const element = h("dialog", {
    class: kind,
    "aria-label": title,
    onclose: () => element.remove(),
  });
  fill(
    element,
    h(
      "div",
      { class: "heading" },
      h("h2", {}, title),
      button("Close", () => element.close(), { class: "quiet" }),
    ),
    content,
  );
  document.body.append(element);
  element.showModal();
  return element;
}

/** A button that cannot be pressed again while it works, and that shows its failure. */
export function action(label, work, attributes = {}) {
  return button(
    label,
    async ({ currentTarget: pressed }) => {
      if (pressed.ariaBusy) return;
      pressed.ariaBusy = "true";
      try {
        await work();
      } catch (error) {
        dialog(`${label} failed`, h("p", { class: "fault" }, error.message));
      }
      pressed.ariaBusy = null;
    },
    attributes,
  );
}

export function confirmed(title, consequence, label) {
  return new Promise((resolve) => {
    const element = dialog(title, [
      h("p", {}, consequence),
      h(
        "div",
        { class: "buttons" },
        button("Cancel", () => element.close(), { autofocus: true }),
        button(label, () => element.close("yes"), { class: "danger" }),
      ),
    ]);
    element.addEventListener("close", () => resolve(element.returnValue === "yes"));
  });
}
