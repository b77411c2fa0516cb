// Reading the two views, by what they tell a screen reader where they tell it anything.

import type { Frame, Locator } from "playwright-core";

export function rows(view: Frame): Locator {
  return view.locator("[role=rowgroup] > [role=row]:visible");
}

/** Each wave's lanes, by the first letter of their state. The focused lane's is a capital. */
export function strips(threads: Frame): Promise<string[]> {
  return threads.locator(".strip:visible").evaluateAll((strips) =>
    strips.map((strip) =>
      [...strip.children]
        .map(({ ariaLabel }) => {
          const letter = /: (\w)/.exec(ariaLabel ?? "")?.[1] ?? "?";
          return ariaLabel?.endsWith("focused") ? letter.toUpperCase() : letter;
        })
        .join(""),
    ),
  );
}

export function cells(view: Frame, column: number): Locator {
  return rows(view).locator(`:scope > :nth-child(${column + 1})`);
}

/** The cells under the expression with this number. */
export function values(watch: Frame, expression: number): Locator {
  return cells(watch, expression + 2);
}

export async function addWatch(watch: Frame, expression: string): Promise<void> {
  await watch.getByLabel("Add an expression").fill(expression);
  await watch.getByLabel("Add an expression").press("Enter");
  await watch.getByRole("button", { name: `Remove ${expression}`, exact: true }).waitFor();
}

export function sequence(length: number, value: (index: number) => number): string[] {
  return Array.from({ length }, (_, index) => String(value(index)));
}
