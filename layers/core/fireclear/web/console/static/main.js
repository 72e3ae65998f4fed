// Signs in, then shows the screen that the address names.

import { openAlerts } from "./client/alerts.js";
import { stack } from "./client/stack.js";
import { takeLinkToken, token } from "./client/token.js";
import { h } from "./parts/dom.js";
import { frame } from "./parts/frame.js";
import { route } from "./parts/route.js";
import { deadLettersScreen, eventsScreen } from "./screens/activity.js";
import { alertsScreen } from "./screens/alerts.js";
import { mutesScreen } from "./screens/mutes.js";
import { signInScreen } from "./screens/sign-in.js";
import { sourceScreen, sourcesScreen } from "./screens/sources.js";
import { triggersScreen } from "./screens/triggers.js";

const SCREENS = new Map([
  ["alerts", { tab: "alerts", build: alertsScreen }],
  ["triggers", { tab: "triggers", build: triggersScreen }],
  ["activity", { tab: "activity", build: eventsScreen }],
  ["dead-letters", { tab: "activity", build: deadLettersScreen }],
  ["mutes", { tab: "mutes", build: mutesScreen }],
  ["sources", { tab: "sources", build: sourcesScreen }],
  ["source", { tab: "sources", build: sourceScreen }],
]);

async function start() {
  await stack.start((error) =>
    document.body.replaceChildren(
      h(
        "div",
        { class: "banner bad", role: "alert" },
        h("strong", {}, "Not connected"),
        h("span", {}, `${error.message}. Trying again.`),
      ),
    ),
  );
  openAlerts.start();
  const show = frame();
  let currentScreen;
  const navigate = () => {
    currentScreen?.abort();
    currentScreen = new AbortController();
    const { name, query } = route();
    const { tab, build } = SCREENS.get(name) ?? SCREENS.get("alerts");
    show(tab, build(query, currentScreen.signal));
  };
  addEventListener("hashchange", navigate);
  navigate();
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "auto";
takeLinkToken();
addEventListener("hashchange", () => takeLinkToken() && location.reload());
if (token()) start();
else document.body.replaceChildren(signInScreen());
