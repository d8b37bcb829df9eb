import { $ } from "./common.js";
import { showOverview } from "./overview.js";
import { showDecision } from "./playground.js";

function show() {
  const view = location.hash === "#overview" ? "overview" : "playground";
  for (const link of document.querySelectorAll("nav a")) {
    const name = link.hash.slice(1);
    $(`${name}-view`).hidden = name !== view;
    link.ariaCurrent = name === view ? "page" : null;
  }
  (view === "overview" ? showOverview : showDecision)();
}

// The key lasts only as long as the tab.
$("key").value = sessionStorage.getItem("key") ?? "";
$("key").addEventListener("change", () => {
  sessionStorage.setItem("key", $("key").value);
  show();
});
addEventListener("hashchange", show);
show();
