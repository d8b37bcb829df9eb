import { $, call, dollars, html, latestOnly } from "./common.js";

const REASONS = {
  named: "The caller named it.",
  tool_loop: "It made the tool call being answered.",
  signed_reasoning: "It signed the reasoning in the history.",
  previous_response: "It holds the previous response.",
  explored: "Tried at random, to learn about it.",
  prediction_failed: "Prediction failed, so overall records decided.",
};

const sum = (rows, field) => rows.reduce((total, row) => total + row[field], 0);
const sumBy = (rows, group, field) => [...Map.groupBy(rows, (row) => row[group])].map(([name, its]) => [name, sum(its, field)]);
const nothing = (text) => html("p", { class: "note" }, text);
const state = (word) => html("span", { class: word }, word);

function table(headers, rows, whenEmpty) {
  const row = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  return rows.length ? html("table", {}, row("th", headers), ...rows.map((cells) => row("td", cells))) : nothing(whenEmpty);
}

function bars(entries, format) {
  const most = Math.max(...entries.map(([, value]) => value));
  const lines = entries.map(([name, value]) => {
    const bar = html("i", {});
    bar.style.width = `${(100 * value) / (most || 1)}%`;
    return html("div", { class: "bar" }, html("span", {}, name), bar, html("span", {}, format(value)));
  });
  return lines.length ? lines : [nothing("No requests yet.")];
}

function why({ reason, cost_weight: weight, candidates, attempts, excluded }) {
  const figures = ({ model, quality, cost }) => `${model} (${quality.toFixed(2)}, ${dollars(cost)})`;
  const ranked = candidates.length ? `At weight ${weight.toFixed(2)}: ${candidates.slice(0, 2).map(figures).join(" over ")}.` : "";
  return [
    REASONS[reason] ?? ranked,
    ...attempts.filter((each) => each.outcome !== "answered").map((each) => `${each.model}: ${each.outcome.replace("_", " ")}.`),
    ...Object.entries(reason === "named" ? {} : excluded).map(([model, cause]) => `${model} ${cause}.`),
  ].join(" ");
}

function showFigures({ spend, key }) {
  const baselines = [...new Set(spend.map((row) => row.baseline))].filter(Boolean).join(", ");
  const figures = [
    ["Spend", dollars(sum(spend, "cost")), key.admin ? "all keys" : key.name],
    ["Estimated savings", dollars(sum(spend, "estimated_savings")), baselines && `against ${baselines}`],
    ["Requests", sum(spend, "requests").toLocaleString(), `${sum(spend, "unanswered").toLocaleString()} not answered`],
  ];
  if (key.budget !== null) figures.push(["Budget left", dollars(key.budget - key.spent), `of ${dollars(key.budget)} this ${key.period}`]);
  $("figures").replaceChildren(
    ...figures.map(([title, value, note]) =>
      html("div", {}, html("dt", {}, title), html("dd", { class: "figure" }, value), html("dd", { class: "note" }, note)),
    ),
  );
}

export const showOverview = latestOnly(async (signal) => {
  const read = async (path) => (await call(path, undefined, signal)).json();
  const [overview, recent] = await Promise.all([read(`v1/overview?days=${$("days").value}`), read("v1/requests?limit=25")]);
  showFigures(overview);

  const served = overview.spend.filter((row) => row.model);
  const shares = sumBy(served, "model", "requests").sort((a, b) => b[1] - a[1]);
  $("daily").replaceChildren(...bars(sumBy(overview.spend, "day", "cost"), dollars));
  $("shares").replaceChildren(...bars(shares, (count) => `${Math.round((100 * count) / sum(served, "requests"))}%`));

  const graded = overview.quality.map((row) => [row.model, row.graded.toLocaleString(), row.predicted.toFixed(2), row.observed.toFixed(2)]);
  $("quality").replaceChildren(table(["Model", "Graded", "Predicted", "Observed"], graded, "No feedback yet: see POST /v1/feedback."));
  const health = overview.health.map((row) => [row.deployment, state(row.state), row.rest_seconds ? `${row.rest_seconds} s` : "", row.in_flight]);
  $("health").replaceChildren(table(["Deployment", "State", "Rest left", "Open calls"], health, "No models."));
  const requests = recent.data.map((row) => [
    new Date(1000 * row.time).toLocaleString([], { dateStyle: "short", timeStyle: "medium" }),
    row.key,
    row.model,
    state(row.status),
    `${row.estimated ? "about " : ""}${dollars(row.cost)}`,
    why(row),
  ]);
  $("recent").replaceChildren(table(["Time", "Key", "Model", "Status", "Cost", "Why"], requests, "No requests yet."));
});

$("days").addEventListener("change", showOverview);
$("refresh").addEventListener("click", showOverview);
