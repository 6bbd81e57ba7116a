// Talks to the server. The token leaves the address at once, so that a copied link does not hold it.

import { byId } from "./dom.js";

const given = new URLSearchParams(location.search).get("token");
if (given) {
  localStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname + location.hash);
}

/** The server had no answer to this question. */
export class NoAnswer extends Error {}
/** The server cannot be reached, which the page says by itself. */
export class Unreachable extends Error {}

addEventListener(
  "unhandledrejection",
  (event) => event.reason instanceof Unreachable && event.preventDefault(),
);

export function trouble(text) {
  Object.assign(byId("trouble"), { textContent: text, hidden: !text });
}

export async function ask(question, parameters = {}, signal = null) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => (value ?? "") !== ""));
  const headers = { Authorization: `Bearer ${given ?? localStorage.getItem("token")}` };
  const response = await fetch(`api/${question}?${query}`, { headers, signal }).catch(() => null);
  signal?.throwIfAborted();
  if (!response?.ok) {
    trouble(response ? await response.text() : "The server has ended. To go on, run mesowatt view again.");
    throw new Unreachable();
  }
  trouble("");
  const answer = await response.json();
  if (answer.error) throw new NoAnswer(answer.error);
  return answer;
}

/** `work`, such that it runs once at a time, and once more if it was called for meanwhile. */
export function coalesced(work) {
  let [running, again] = [null, false];
  const run = async () => {
    try {
      do {
        again = false;
        await work();
      } while (again);
    } finally {
      running = null;
    }
  };
  return () => {
    again = true;
    return (running ??= run());
  };
}
