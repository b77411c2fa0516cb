// The packaged extension in a real editor. The tests share one window, and each goes on from the one before.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { copyFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, test } from "node:test";
import type { Frame } from "playwright-core";
import { EXTENSION, Editor, ROOT, eventually } from "./editor.js";
import { addWatch, cells, rows, sequence, strips, values } from "./views.js";

const SCREENSHOTS = join(EXTENSION, "out/screenshots");
const ODD = "ih".repeat(8);
const MARKUP = "<img src=x onerror=alert(1)>";

const editor = new Editor();
const project = join(editor.home, "demo project");
const dump = join(editor.home, "ledger.nvcudmp");
const [kernel, ripple] = [join(project, "transform.cl"), join(project, `${MARKUP}ripple.cl`)];
let threads: Frame;
let watch: Frame;

const focusedItem = () => editor.status("pickWorkItem");
const texts = (column: number) => () => values(watch, column).allTextContents();
const configure = (settings: object) => writeFileSync(join(project, ".vscode/settings.json"), JSON.stringify(settings));
const shoot = (name: string) => editor.page.screenshot({ path: join(SCREENSHOTS, `${name}.png`) });

/** After a failure the window is in no state for the tests that follow, so they fail at once. */
let failed: string | undefined;
function step(name: string, body: () => Promise<void>): void {
  test(name, async () => {
    assert.equal(failed, undefined, "an earlier test failed");
    failed = name;
    await body().catch(async (error: unknown) => {
      await shoot("failure");
      throw error;
    });
    failed = undefined;
  });
}

before(() => editor.start());
after(() => editor.close());

step("one command opens the demo, and F5 stops in its divergent kernel", async () => {
  await editor.open();
  await editor.command("Lanescope: Open Demo Project");
  await editor.page.getByText("Folder for the demo project").waitFor();
  await editor.input.fill(project);
  await editor.input.press("Enter");
  await editor.page.locator(".glyph-margin-widgets .codicon-debug-breakpoint").waitFor();
  await editor.page.keyboard.press("F5");
  [threads, watch] = [await editor.view("threads"), await editor.view("laneWatch")];
  await editor.raisePanel(440);
  // A list draws only the rows in sight, so the Call Stack needs the room.
  for (const name of ["Breakpoints", "Watch"]) await editor.page.locator(".sidebar .pane-header .title", { hasText: name }).click();
  await eventually(() => strips(threads), [`iH${ODD.slice(2)}`, ODD, ODD, ODD]);
  await eventually(() => editor.variable("element"), "101");
  await eventually(() => threads.locator(".dispatch").innerText(), /transform #1\s+2 groups: 2 resident/);
});

step("a click on a lane moves Variables, the status bar and Lane Watch", async () => {
  await rows(threads).nth(0).getByLabel("Lane 7:").click();
  await eventually(() => editor.variable("element"), "107");
  await rows(threads).nth(2).getByLabel("Lane 5:").click();
  await eventually(() => editor.variable("element"), "137");
  await eventually(focusedItem, "Work-item (37,0,0), lane 5");
  await eventually(() => strips(threads), [ODD, ODD, "ihihiHihihihihih", ODD]);
  await eventually(texts(1), sequence(16, (lane) => 132 + lane));
});

step("a bad expression marks only itself", async () => {
  await addWatch(watch, "elemnt");
  await addWatch(watch, "result");
  await eventually(() => watch.locator(".errors").innerText(), /^elemnt: .*`element`/);
  await eventually(() => values(watch, 3).nth(5).textContent(), "0");
  await watch.getByLabel("Remove elemnt").click();
  await eventually(() => watch.locator(".errors").innerText(), "");
});

step("an edited cell and what a step changes are marked", async () => {
  await values(watch, 1).nth(5).dblclick();
  await editor.page.keyboard.type("1000\n");
  await eventually(() => editor.variable("element"), "1000");
  await eventually(() => watch.locator(".changed").allTextContents(), ["1000"]);
  await editor.page.keyboard.press("F10");
  const tripled = sequence(8, (half) => 3 * (half === 2 ? 1000 : 133 + 2 * half));
  await eventually(() => watch.locator(".changed").allTextContents(), tripled);
  await eventually(() => strips(threads), [ODD, ODD, "iaiaiAiaiaiaiaia", ODD]);
});

step("the views follow each theme", async () => {
  const themes = { light: "Light Modern", "high-contrast": "Default High Contrast", dark: "Dark Modern" };
  const colours = new Set<string>();
  for (const [kind, theme] of Object.entries(themes)) {
    configure({ "workbench.colorTheme": theme });
    for (const view of [threads, watch]) await view.locator(`body.vscode-${kind}`).waitFor();
    colours.add(await watch.evaluate(() => getComputedStyle(document.body).color));
    await shoot(kind);
  }
  assert.equal(colours.size, 3);
});

step("keys, the picker, the Call Stack and the console all move the focus", async () => {
  await editor.page.keyboard.press("Alt+]");
  await eventually(focusedItem, /\(38,0,0\)/);
  await eventually(() => editor.variable("id"), "38");
  await eventually(() => editor.status("status.editor.selection"), /^Ln 19,/);
  await threads.getByRole("grid").focus();
  for (const key of ["End", "ArrowLeft", "ArrowLeft", "Enter"]) await editor.page.keyboard.press(key);
  await eventually(() => editor.variable("id"), "51");
  await eventually(() => editor.status("status.editor.selection"), /^Ln 16,/);
  await eventually(() => threads.evaluate(() => document.hasFocus() && document.activeElement?.role), "grid");

  await editor.page.locator('.statusbar-item[id$="pickWorkItem"]').click();
  await editor.page.getByText("Focus a work-item").waitFor();
  await editor.input.fill("19");
  await editor.page.locator(".quick-input-list").getByText("global id").click();
  await eventually(() => editor.variable("element"), "119");

  await editor.page.locator(".debug-call-stack .thread", { hasText: "(0,0,0) w0" }).click();
  await eventually(() => strips(threads).then(([first]) => first), "ihihihiHihihihih");
  await eventually(texts(0), sequence(16, (lane) => lane));

  await editor.command("Debug Console: Focus on Debug Console View");
  await editor.page.keyboard.insertText("/lock continue on");
  await editor.page.keyboard.press("Enter");
  await eventually(() => editor.status("toggleContinueLocking"), "continue: one wave");
  await editor.page.keyboard.insertText("/focus 37");
  await editor.page.keyboard.press("Enter");
  await eventually(focusedItem, /\(37,0,0\)/);
  await eventually(() => editor.variable("element"), "1000");
  await editor.page.locator('.statusbar-item[id$="toggleContinueLocking"]').click();
  await eventually(() => editor.status("toggleContinueLocking"), "continue: all waves");
});

step("a breakpoint for one work-item stops there alone, and the program prints the edit", async () => {
  await editor.goTo(kernel, "out[id] = result");
  await editor.page.keyboard.press("Shift+F10");
  await editor.page.getByRole("menuitem", { name: "Break Here for This Work-item Only" }).hover();
  await editor.page.keyboard.press("Enter");
  await editor.page.locator(".glyph-margin-widgets .codicon-debug-breakpoint-conditional").waitFor();
  await editor.page.keyboard.press("F5");
  await editor.showPanel("GPU");
  await eventually(async () => (await strips(threads)).filter((strip) => /h/i.test(strip)), ["aaaaaHaaaaaaaaaa"]);
  await editor.page.keyboard.press("F5");
  await threads.getByText("Set a breakpoint in a kernel").waitFor();
  await shoot("empty");
  await editor.command("Debug Console: Focus on Debug Console View");
  await eventually(() => editor.page.locator(".repl").innerText(), /out\[37\] is 3001, not 412[^]*63 of 64 results/);
});

step("expressions come back with the workspace", async () => {
  copyFileSync(join(EXTENSION, "test/ripple.cl"), ripple);
  const launches = join(project, ".vscode/launch.json");
  const { configurations } = JSON.parse(readFileSync(launches, "utf8")) as { configurations: object[] };
  const args = [ripple, "ripple", "16384", "64", "float:16384"];
  const program = join(ROOT, "target/fixtures/opencl/launch");
  configurations.push(
    { type: "lanescope", request: "launch", name: "Ripple", program, args, simdWidth: 32, maxGpuThreads: 4 },
    { type: "lanescope", request: "attach", name: "Picked", pid: "${command:pickProcess}" },
    { type: "lanescope", request: "attach", name: "Dumped", coreFile: dump },
  );
  writeFileSync(launches, JSON.stringify({ configurations }));
  await editor.goTo(ripple, "// stop");
  await editor.page.keyboard.press("F9");
  await editor.command("Developer: Reload Window");
  await eventually(() => threads.isDetached(), true);
  await editor.debug("Ripple");
  await eventually(focusedItem, /\(0,0,0\)/);
  await editor.showPanel("GPU");
  [threads, watch] = [await editor.view("threads"), await editor.view("laneWatch")];
  await eventually(() => watch.locator(".expression .sort").allTextContents(), ["id", "element", "result"]);
});

step("every wave is reached by scrolling, filtering, sorting and grouping", async () => {
  await eventually(() => threads.locator("header .tally").innerText(), "512 waves");
  await threads.getByRole("grid").press("End");
  await eventually(() => cells(threads, 0).last().textContent(), "(255,0,0) w1");
  assert((await rows(threads).count()) < 64, "only the rows in sight are drawn");
  await cells(threads, 0).last().click();
  await eventually(() => editor.variable("id"), String(16384 - 32));
  await threads.getByPlaceholder("Filter").fill("(200,0,0)");
  await eventually(() => cells(threads, 0).allTextContents(), ["(200,0,0) w0", "(200,0,0) w1"]);
  await threads.getByPlaceholder("Filter").fill("nothing-of-the-kind");
  await threads.getByText("No wave matches").waitFor();
  await threads.getByPlaceholder("Filter").fill("w1");
  for (const order of ["ascending", "descending"]) {
    await threads.getByRole("button", { name: /^Wave/ }).click();
    await threads.locator(`[aria-sort=${order}]`).waitFor();
  }
  await eventually(() => cells(threads, 0).first().textContent(), "(255,0,0) w1");
  await threads.getByLabel("Grouping").selectOption("kernel");
  await threads.locator(".fold").click();
  await eventually(() => rows(threads).allTextContents(), ["ripple256 waves"]);
  await threads.locator(".fold").click();
});

step("the program's names and values stay text", async () => {
  for (const gone of ["element", "result"]) {
    await watch.getByLabel(`Remove ${gone}`).click();
    await watch.getByLabel(`Remove ${gone}`).waitFor({ state: "detached" });
  }
  await addWatch(watch, "label");
  await eventually(() => values(watch, 1).first().textContent(), /=1\+1<b>x<\/b>/);
  await eventually(() => cells(threads, 2).first().textContent(), new RegExp("^<img src=x onerror"));
  for (const view of [threads, watch]) assert.equal(await view.locator("img, b").count(), 0);
  const parses = watch.evaluate(() => document.createRange().createContextualFragment("<b>"));
  await assert.rejects(parses, /TrustedHTML/);
  await watch.getByLabel("Remove label").click();
  await watch.getByLabel("Remove label").waitFor({ state: "detached" });
});

step("a watch over all waves is sorted, shown in hex, copied and saved", async () => {
  await addWatch(watch, "-id");
  await addWatch(watch, "height");
  await watch.getByLabel("Lanes to show").selectOption("resident");
  await watch.locator('[aria-rowcount="16385"]').waitFor();
  await watch.getByRole("button", { name: "-id", exact: true }).click();
  await watch.locator("[aria-sort=ascending]").waitFor();
  await eventually(() => values(watch, 0).first().textContent(), "16383");
  await watch.getByRole("button", { name: "Save" }).click();
  await eventually(() => editor.input.inputValue(), /lanes\.csv$/);
  await editor.input.press("Enter");
  const lines = () => readFileSync(join(project, "lanes.csv"), "utf8").trim().split("\r\n");
  await eventually(() => lines().length, 16385);
  assert.equal(lines()[0], `"x","y","z","lane","state","id","'-id","height"`);
  assert.match(lines()[1] ?? "", /^16383,0,0,31,"hit",16383,-16383,/);

  await watch.getByRole("button", { name: "Hex" }).click();
  await eventually(() => values(watch, 0).first().textContent(), /^0x0*3fff$/);
  await values(watch, 0).first().click();
  await editor.page.keyboard.press("Control+c");
  await eventually(() => editor.page.evaluate(() => navigator.clipboard.readText()), /^0x0*3fff$/);
  await watch.getByRole("button", { name: "Hex" }).click();
  for (const order of ["ascending", "descending"]) {
    await watch.getByRole("button", { name: /^height/ }).click();
    await watch.locator(`[aria-sort=${order}]`, { hasText: "height" }).waitFor();
  }
  await eventually(() => watch.locator(".special").allTextContents(), ["NaN", "inf"]);
  await shoot("sorted");
});

step("a heat map focuses lanes, and a picture gives an element's index and value", async () => {
  const click = async (column: number, row: number, columns: number, lines: number) => {
    const { width, height } = (await watch.locator("canvas").boundingBox()) ?? assert.fail("nothing is drawn");
    await watch.locator("canvas").click({ position: { x: ((column + 0.5) * width) / columns, y: ((row + 0.5) * height) / lines } });
  };
  await watch.getByLabel("Lanes to show").selectOption("group");
  await watch.getByLabel("Show as").selectOption("heat");
  await eventually(() => watch.locator(".legend").innerText(), /16320\s*16383/);
  await click(9, 0, 32, 2);
  await eventually(() => watch.locator(".readout").innerText(), /^Lane 9 of \(255,0,0\) w0 .*: 16329$/);
  await eventually(() => editor.variable("id"), "16329");
  await shoot("heat-map");

  await watch.getByLabel("Show as").selectOption("picture");
  await watch.getByLabel("Buffer to show").fill("out");
  await watch.getByLabel("Buffer to show").press("Enter");
  await eventually(() => watch.locator(".legend").innerText(), /128 rows of 128[^]*1 NaN[^]*1 infinite/);
  await click(64, 64, 128, 128);
  await eventually(() => watch.locator(".readout").innerText(), "Row 64, column 64, index 8256: NaN");
  await editor.page.keyboard.press("ArrowUp");
  await eventually(() => watch.locator(".readout").innerText(), /^Row 63, column 64, index 8128: 0\.98/);
  await shoot("picture");
  await watch.getByLabel("Show as").selectOption("table");
});

step("two runs at once do not mix", async () => {
  await threads.getByPlaceholder("Filter").fill("");
  await editor.debug("Lanescope demo");
  const session = (name: string) => editor.page.locator(".debug-call-stack .session", { hasText: name });
  const visit = async (name: string, waves: string, wave: string, lastId: string) => {
    await session(name).click({ position: { x: 30, y: 10 } });
    await eventually(() => threads.locator("header .tally").innerText(), waves);
    await rows(threads).filter({ hasText: wave }).getByLabel("Lane 15:").click();
    await eventually(() => watch.locator("[aria-selected=true] .value").first().textContent(), lastId);
    await eventually(() => editor.variable("id"), lastId);
  };
  await session("Lanescope demo").getByText("Paused").waitFor();
  await visit("Lanescope demo", "4 waves", "(1,0,0) w1", "63");
  await editor.page.locator(".debug-call-stack .monaco-list").press("Home");
  await visit("Ripple", "512 waves", "(254,0,0) w0", String(254 * 64 + 15));
  await editor.command("Debug: Stop");
  await eventually(() => threads.locator("header .tally").innerText(), "4 waves");
  await editor.stopDebugging();
});

step("a dispatch shows only the numbers that its GPU tells", async () => {
  writeFileSync(dump, execFileSync("xzcat", [join(ROOT, "tests/cuda/dumps/ledger.nvcudmp.xz")], { maxBuffer: Infinity }));
  await editor.debug("Dumped");
  await eventually(() => threads.locator(".dispatch").textContent(), /^[^#]+\d+ groups?: \d+ resident$/);
  await editor.command("Debug: Disconnect");
  await editor.page.locator(".statusbar:not(.debugging)").waitFor();
});

step("the process picker lists this user's processes", async () => {
  await editor.debug("Picked");
  await editor.page.getByText("Attach to a process").waitFor();
  await editor.input.fill(String(process.pid));
  await editor.page.locator(".quick-input-list .monaco-list-row", { hasText: "browser.test.js" }).waitFor();
  await editor.input.press("Escape");
});

step("the doctor's report is shown", async () => {
  await editor.command("Lanescope: Check This Machine (Doctor)");
  await eventually(() => editor.page.locator(".output-view").innerText(), /built-in\sGPU/i);
});

step("a missing or mismatched executable is named, with the remedy", async () => {
  const old = join(editor.home, "old");
  mkdirSync(old, { recursive: true });
  writeFileSync(join(old, "lanescope"), "#!/bin/sh\necho lanescope 0.0.9\n", { mode: 0o755 });
  const cases = { [join(old, "absent")]: /absent \(no such file\)/, [join(old, "lanescope")]: /is Lanescope 0\.0\.9/ };
  for (const [index, [path, cause]] of Object.entries(cases).entries()) {
    // The title shows when the window has read the settings.
    configure({ "lanescope.executable": path, "window.title": `case ${index}` });
    await eventually(() => editor.page.title(), `case ${index}`);
    await editor.debug("Lanescope demo");
    const dialog = editor.page.locator(".monaco-dialog-box");
    await eventually(() => dialog.innerText(), cause);
    assert.match(await dialog.innerText(), /Point the setting lanescope\.executable at Lanescope \d/);
    await dialog.getByRole("button", { name: "Cancel" }).click();
  }
});
