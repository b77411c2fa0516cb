// Orders of messages that a real server gives too seldom for a browser test to meet them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { type AdapterMessage, MovedOn, Run } from "../src/run.js";

/** A stopped run whose requests are answered when the test says so. */
function stoppedRun() {
  const requests: { body: unknown; resolve: (body: unknown) => void; reject: (error: Error) => void }[] = [];
  const customRequest = (_: string, body: unknown) =>
    new Promise((resolve, reject) => requests.push({ body, resolve, reject }));
  const run = new Run({ id: "run", customRequest }, () => undefined);
  run.hear({ event: "stopped" });
  return { run, requests };
}

const MOVES: Record<string, AdapterMessage[]> = {
  "a continue": [{ command: "continue", success: true }],
  "a whole step": [{ command: "next", success: true }, { event: "stopped" }],
  "the program's end": [{ event: "terminated" }],
};

for (const [name, messages] of Object.entries(MOVES)) {
  test(`an answer or a refusal is dropped after ${name}`, async () => {
    const { run, requests } = stoppedRun();
    const [answered, refused, stop] = [run.ask("focus", {}), run.ask("focus", {}), run.stop];
    messages.forEach((message) => run.hear(message));
    requests[0]?.resolve({ lane: 1 });
    requests[1]?.reject(new Error("the program is running"));
    await Promise.all([assert.rejects(answered, MovedOn), assert.rejects(refused, MovedOn)]);
    assert.notEqual(run.stop, stop);
  });
}

test("a step that was refused moves nothing", async () => {
  const { run, requests } = stoppedRun();
  const answered = run.ask("focus", {});
  run.hear({ command: "next", success: false });
  requests[0]?.resolve({ lane: 1 });
  assert.deepEqual(await answered, { lane: 1 });
});

test("a CSV file never joins pages of two stops", async () => {
  const { run, requests } = stoppedRun();
  const text = run.csv({ expressions: ["id"], scope: "resident", hex: false });
  requests[0]?.resolve({ total: 20_000, csv: "first page" });
  await new Promise(setImmediate);
  run.hear({ event: "stopped" });
  requests[1]?.resolve({ total: 20_000, csv: "second page" });
  await assert.rejects(text, MovedOn);
});

test("a value is marked as changed only against the same function's", async () => {
  const { run, requests } = stoppedRun();
  const previous = async (name: string, value: string) => {
    const page = run.watch({ expressions: ["i"], scope: "wave", hex: false, start: 0, count: 1 });
    const rows = [{ threadId: 1, lane: 0, cells: [{ value }] }];
    requests.at(-1)?.resolve({ function: name, columns: [{ expression: "i" }], rows });
    return (await page).rows[0]?.cells[0]?.previous;
  };
  assert.deepEqual([await previous("callee", "1"), await previous("caller", "2")], [undefined, undefined]);
  run.hear({ event: "stopped" });
  assert.deepEqual([await previous("callee", "3"), await previous("caller", "2")], ["1", undefined]);
});

test("of two clicks in the Call Stack the later wins, whichever is answered first", async () => {
  const { run, requests } = stoppedRun();
  const clicks = [run.select({ threadId: 1, frameId: 10 }), run.select({ threadId: 2, frameId: 20 })];
  requests[1]?.resolve({ threadId: 2, lane: 0 });
  await clicks[1];
  requests[0]?.resolve({ threadId: 1, lane: 0 });
  await clicks[0];
  void run.ask("focus", {});
  assert.deepEqual([run.focus?.threadId, requests[2]?.body], [2, { frameId: 20 }]);
});
