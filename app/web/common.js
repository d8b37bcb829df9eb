// Everything from a user or a model enters the page as a text node, never as markup.

export const $ = (id) => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export function dollars(amount) {
  const digits = Math.abs(amount) >= 1 || amount === 0 ? {} : { maximumSignificantDigits: 2 };
  return amount.toLocaleString("en-US", { style: "currency", currency: "USD", ...digits });
}

export async function call(path, body, signal) {
  const key = $("key").value.trim();
  const headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
  const response = await fetch(path, { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal });
  if (response.status === 401) throw new Error("Enter a key of this gateway in the Key field.");
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

/** Wrap `work` so that its errors are shown, and so that a new run cancels the one before. */
export function latestOnly(work) {
  let running;
  return async () => {
    running?.abort();
    running = new AbortController();
    try {
      await work(running.signal);
      $("problem").hidden = true;
    } catch (error) {
      if (error.name === "AbortError") return;
      $("problem").textContent = error.message;
      $("problem").hidden = false;
    }
  };
}
