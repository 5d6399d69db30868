// Answers on their way to the server. Each is in the browser's storage until the server has it on disk,
// so it outlasts a reload and a crash. Tabs share the storage, and take turns to send.

import { parse, Refused } from "./api.js";

export class Outbox {
  #prefix;
  #task;
  #last = 0;
  /** Answers that the server would not take, each with its `error`, until a person has seen them. */
  refused = [];

  static #all = new Map();

  static of(scope, task) {
    if (!Outbox.#all.has(scope)) Outbox.#all.set(scope, new Outbox(scope, task));
    return Outbox.#all.get(scope);
  }

  constructor(scope, task) {
    this.#prefix = `holdgate-answer/${scope}/`;
    this.#task = task;
  }

  #keys() {
    return Object.keys(localStorage)
      .filter((name) => name.startsWith(this.#prefix))
      .sort();
  }

  get unsent() {
    return this.#keys()
      .map((name) => parse(localStorage.getItem(name)))
      .filter(Boolean);
  }

  /** `answer` has a row's `id`, what is `given`, and what the page showed that it `was`. */
  add(answer) {
    this.#last = Math.max(this.#last + 1, Date.now());
    localStorage.setItem(`${this.#prefix}${this.#last}-${crypto.randomUUID()}`, JSON.stringify(answer));
  }

  /** Sends all in order, then calls `after` before any tab can send more. A failure leaves the rest for next time. */
  send(after = () => {}) {
    return navigator.locks.request(this.#prefix, async () => {
      for (let name; ([name] = this.#keys()).length; localStorage.removeItem(name)) {
        const answer = parse(localStorage.getItem(name));
        await this.#task.post("give", answer).catch((error) => {
          if (!(error instanceof Refused)) throw error;
          this.refused.push({ ...answer, error: error.message });
        });
      }
      return after();
    });
  }
}
