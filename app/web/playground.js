import { $, call, dollars, html, latestOnly, svg } from "./common.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [44, 468, 14, 280];
const TYPING_PAUSE_MS = 200;

const request = () => ({
  model: "auto",
  messages: [{ role: "user", content: $("prompt").value }],
  cost_weight: Number($("weight").value),
});

function drawPlot({ model: chosen, candidates }) {
  const priced = candidates.map((each) => each.cost).filter((cost) => cost > 0);
  const [low, high] = priced.length ? [Math.min(...priced) / 2, Math.max(...priced) * 2] : [1e-6, 1e-5];
  const floor = Math.max(0, Math.floor(10 * Math.min(...candidates.map((each) => each.quality)) - 0.5) / 10);
  const x = (cost) => LEFT + ((RIGHT - LEFT) * Math.log(Math.max(cost, low) / low)) / Math.log(high / low);
  const y = (quality) => BOTTOM - ((BOTTOM - TOP) * (quality - floor)) / (1 - floor);

  const parts = [svg("text", { x: (LEFT + RIGHT) / 2, y: 316, "text-anchor": "middle" }, "Dollars per 1,000 such requests")];
  for (let tenth = 10 * floor; tenth <= 10; tenth++) {
    parts.push(svg("path", { d: `M${LEFT} ${y(tenth / 10)}H${RIGHT}` }));
    parts.push(svg("text", { x: LEFT - 8, y: y(tenth / 10) + 4, "text-anchor": "end" }, (tenth / 10).toFixed(1)));
  }
  for (let power = Math.floor(Math.log10(low)); power <= Math.log10(high); power++) {
    for (const cost of [10 ** power, 3 * 10 ** power].filter((each) => each >= low && each <= high)) {
      parts.push(svg("path", { d: `M${x(cost)} ${TOP}V${BOTTOM}` }));
      parts.push(svg("text", { x: x(cost), y: BOTTOM + 16, "text-anchor": "middle" }, dollars(1000 * cost)));
    }
  }
  // Candidates come best first, so the chosen one keeps its label where they crowd.
  const labelled = [];
  for (const { model, cost, quality } of candidates) {
    const [cx, cy, style] = [x(cost), y(quality), { class: model === chosen ? "chosen" : "" }];
    parts.push(svg("circle", { cx, cy, r: model === chosen ? 8 : 5, ...style }, svg("title", {}, model)));
    if (labelled.every(([otherX, otherY]) => Math.abs(otherY - cy) > 13 || Math.abs(otherX - cx) > 200)) {
      labelled.push([cx, cy]);
      const [offset, anchor] = cx > 300 ? [-12, "end"] : [12, "start"];
      parts.push(svg("text", { x: cx + offset, y: cy + 4, "text-anchor": anchor, ...style }, model));
    }
  }
  $("plot").replaceChildren(...parts);
  const spoken = candidates.map((each) => `${each.model}: quality ${each.quality.toFixed(2)}, ${dollars(each.cost)}`);
  $("plot").setAttribute("aria-label", spoken.join("; "));
}

export const showDecision = latestOnly(async (signal) => {
  $("weight-value").textContent = Number($("weight").value).toFixed(2);
  const decision = await (await call("v1/route", request(), signal)).json();
  const first = decision.candidates.find((each) => each.model === decision.model);
  const bounded = decision.cost_weight !== request().cost_weight ? ` Your key sets the weight to ${decision.cost_weight.toFixed(2)}.` : "";
  const figures = `: quality ${first.quality.toFixed(2)} for about ${dollars(first.cost)}.${bounded}`;
  $("choice").replaceChildren("Goes to ", html("b", {}, decision.model), figures);
  $("plot-note").textContent = [
    decision.candidates.some((each) => each.assumed) ? "Some of these predictions are assumed, not measured." : "",
    decision.familiarity < 0.5 ? "This prompt is unlike those in the profile, so the choice leans to quality." : "",
    ...decision.excluded.map((each) => `${each.model} is out: ${each.reason}.`),
  ].join(" ");
  drawPlot(decision);
});

async function* events(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (unfinished + read.value).split("\n");
    unfinished = lines.pop();
    for (const line of lines) if (line.startsWith("data: {")) yield JSON.parse(line.slice(6));
  }
}

const send = latestOnly(async (signal) => {
  $("answer").replaceChildren();
  $("answer-note").textContent = "Waiting…";
  $("answer-card").hidden = false;
  let note = "No answer";
  try {
    const body = { ...request(), stream: true, stream_options: { include_usage: true } };
    for await (const chunk of events(await call("v1/chat/completions", body, signal))) {
      if (chunk.error) throw new Error(chunk.error.message);
      $("answer").append(chunk.choices[0]?.delta.content ?? "");
      if (chunk.usage) note = `${chunk.model}, ${chunk.usage.total_tokens} tokens`;
    }
  } finally {
    if (!signal.aborted) $("answer-note").textContent = note;
  }
});

let typing;
$("prompt").addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(showDecision, TYPING_PAUSE_MS);
});
$("prompt").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) $("ask").requestSubmit();
});
$("weight").addEventListener("input", showDecision);
$("ask").addEventListener("submit", (event) => {
  event.preventDefault();
  send();
});
