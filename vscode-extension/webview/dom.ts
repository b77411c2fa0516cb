// Building elements. A string given here always becomes text.

type Child = Node | string;
type Properties<Element> = Partial<Omit<Element, "innerHTML" | "outerHTML">>;

export function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Properties<HTMLElementTagNameMap[Tag]> = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export function button(text: string, title: string, onclick: () => void, className = ""): HTMLButtonElement {
  return make("button", { title, className, onclick }, text);
}

export function choice<Value extends string>(
  label: string,
  names: Record<Value, string>,
  value: Value,
  changed: (value: Value) => void,
): HTMLSelectElement {
  const options = Object.entries<string>(names).map(([key, name]) => new Option(name, key, false, key === value));
  const select = make("select", { ariaLabel: label, title: label }, ...options);
  select.onchange = () => changed(select.value as Value);
  return select;
}

export function field(label: string, placeholder: string, value = ""): HTMLInputElement {
  return make("input", { type: "text", ariaLabel: label, title: label, placeholder, value, spellcheck: false });
}

export function idText(id: readonly number[]): string {
  return `(${id.join(",")})`;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function hasLane(mask: string, lane: number): boolean {
  return ((BigInt(mask) >> BigInt(lane)) & 1n) === 1n;
}
