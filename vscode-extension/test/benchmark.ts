// With 10,000 resident waves: how soon the server answers each view's first page, and how the views scroll.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { cpus, loadavg } from "node:os";
import { join } from "node:path";
import type { Locator } from "playwright-core";
import { Editor, ROOT, eventually } from "./editor.js";
import { addWatch } from "./views.js";

const [WAVES, WIDTH, PAGE, ROUNDS, WHEEL_TURNS] = [10_000, 16, 128, 9, 100];
const ITEMS = WAVES * WIDTH;
const KERNEL = join(ROOT, "fixtures/kernels/fill.cl");
const EXPRESSIONS = ["id", "square", "out[id]", "id % 7"];
const LAUNCH = {
  program: join(ROOT, "target/fixtures/opencl/launch"),
  args: [KERNEL, "fill", String(ITEMS), "64", `int:${ITEMS}`],
  simdWidth: WIDTH,
  maxResidentWaves: WAVES,
};

interface Message {
  event?: string;
  request_seq?: number;
  success?: boolean;
  message?: string;
  body: { total?: number; size?: number[]; threads?: { id: number }[] };
}

class Client {
  private readonly server = spawn(process.env.LANESCOPE ?? "lanescope", ["dap"], { stdio: ["pipe", "pipe", "inherit"] });
  private readonly waiting = new Map<number | string | undefined, (message: Message) => void>();
  private seq = 0;

  constructor() {
    let bytes = Buffer.alloc(0);
    this.server.stdout.on("data", (chunk: Buffer) => {
      bytes = Buffer.concat([bytes, chunk]);
      for (let start; (start = bytes.indexOf("\r\n\r\n") + 4) > 4; ) {
        const end = start + Number(bytes.toString("ascii", "Content-Length:".length, start));
        if (end > bytes.length) break;
        const message = JSON.parse(bytes.toString("utf8", start, end)) as Message;
        bytes = bytes.subarray(end);
        this.waiting.get(message.request_seq ?? message.event)?.(message);
      }
    });
  }

  /** The next event of this name, or the response to this request. */
  next(key: number | string): Promise<Message> {
    return new Promise((resolve) => this.waiting.set(key, resolve));
  }

  async request(command: string, body: object = {}): Promise<Message["body"]> {
    const text = JSON.stringify({ seq: ++this.seq, type: "request", command, arguments: body });
    this.server.stdin.write(`Content-Length: ${Buffer.byteLength(text)}\r\n\r\n${text}`);
    const response = await this.next(this.seq);
    assert(response.success, response.message);
    return response.body;
  }

  close(): void {
    this.server.stdin.end();
  }
}

function quantile(times: number[], part: number): number {
  return times.toSorted((a, b) => a - b)[Math.floor(part * (times.length - 1))] ?? NaN;
}

function report(name: string, ...figures: (number | string)[]): void {
  const cells = figures.map((figure) => (typeof figure === "string" ? figure : figure.toFixed(1)).padStart(10));
  console.log(name.padEnd(52) + cells.join(""));
}

async function timeRequests(): Promise<void> {
  const client = new Client();
  const [initialized, stopped] = [client.next("initialized"), client.next("stopped")];
  const line = readFileSync(KERNEL, "utf8").split("\n").findIndex((text) => text.includes("@store")) + 1;
  await client.request("initialize", { adapterID: "lanescope" });
  await client.request("launch", { ...LAUNCH, maxGpuThreads: 0 });
  await initialized;
  await client.request("setBreakpoints", { source: { path: KERNEL }, breakpoints: [{ line }] });
  await client.request("configurationDone");
  await stopped;

  const page = (name: string, total: number, body: object) => async () => {
    assert.equal((await client.request(`lanescope/${name}`, { count: PAGE, ...body })).total, total);
  };
  const watch = { expressions: EXPRESSIONS, scope: "resident" };
  const cases: Record<string, () => Promise<unknown>> = {
    "GPU Threads": page("waves", WAVES, {}),
    "GPU Threads, filtered, sorted and grouped": page("waves", WAVES, { filter: "fill", sort: "location", groupBy: "group" }),
    "Lane Watch, 4 expressions over all waves": page("laneWatch", ITEMS, watch),
    "Lane Watch, its last page": page("laneWatch", ITEMS, { ...watch, start: ITEMS - PAGE }),
    "Lane Watch, sorted by value": page("laneWatch", ITEMS, { ...watch, sort: 3 }),
    "Heat map of all waves": () => client.request("lanescope/picture", { expression: "$resident(square)" }),
    "For comparison: threads, and each one's top frame": async () => {
      const { threads = [] } = await client.request("threads");
      await Promise.all(threads.map(({ id }) => client.request("stackTrace", { threadId: id, levels: 1 })));
    },
  };
  report(`A page of ${PAGE} rows, in ms`, "first", "median");
  for (const [name, request] of Object.entries(cases)) {
    const times = [];
    for (let round = 0; round < ROUNDS; round++) {
      const start = performance.now();
      await request();
      times.push(performance.now() - start);
    }
    report(name, times[0] ?? NaN, quantile(times, 0.5));
  }
  client.close();
}

/** The time from frame to frame while the wheel turns over `list`. */
async function timeScrolling(name: string, list: Locator): Promise<void> {
  await list.hover();
  const recorder = await list.evaluateHandle(() => {
    const frames = { times: [] as number[], isOver: false };
    const record = (time: number) => {
      frames.times.push(time);
      if (!frames.isOver) requestAnimationFrame(record);
    };
    requestAnimationFrame(record);
    return frames;
  });
  const before = await list.innerText();
  for (let turn = 0; turn < WHEEL_TURNS; turn++) await list.page().mouse.wheel(0, 150);
  const { times } = await recorder.evaluate((frames) => Object.assign(frames, { isOver: true }));
  assert.notEqual(await list.innerText(), before, `${name} did not scroll`);
  const gaps = times.slice(1).map((time, index) => time - (times[index] ?? 0));
  report(name, quantile(gaps, 0.5), quantile(gaps, 0.95));
}

async function timeViews(editor: Editor): Promise<void> {
  const project = join(editor.home, "project");
  mkdirSync(join(project, ".vscode"), { recursive: true });
  const configurations = [{ type: "lanescope", request: "launch", name: "Many waves", ...LAUNCH }];
  writeFileSync(join(project, ".vscode/launch.json"), JSON.stringify({ configurations }));
  writeFileSync(join(project, "long-text.cl"), readFileSync(KERNEL, "utf8").repeat(1000));
  await editor.start();
  await editor.open(project);
  await editor.goTo(KERNEL, "@store");
  await eventually(() => editor.status("status.editor.mode"), "OpenCL C");
  await editor.page.keyboard.press("F9");
  await editor.debug("Many waves");
  const [threads, watch] = [await editor.view("threads"), await editor.view("laneWatch")];
  await editor.raisePanel(440);
  for (const expression of EXPRESSIONS) await addWatch(watch, expression);
  await watch.getByLabel("Lanes to show").selectOption("resident");
  await editor.goTo(join(project, "long-text.cl"), "@first");

  report("\nScrolling, in ms from frame to frame ", "median", "95%");
  await timeScrolling("GPU Threads", threads.locator(`[aria-rowcount="${WAVES + 1}"]`));
  await timeScrolling("Lane Watch", watch.locator(`[aria-rowcount="${ITEMS + 1}"]`));
  await timeScrolling("For comparison: the text editor", editor.page.locator(".editor-instance .monaco-editor"));
}

async function main(): Promise<void> {
  console.log(`${cpus().length} cores of ${cpus()[0]?.model ?? ""}, load ${loadavg()[0]?.toFixed(1) ?? ""}`);
  await timeRequests();
  const editor = new Editor();
  await timeViews(editor).finally(() => editor.close());
}

void main();
