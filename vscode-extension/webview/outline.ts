// Where each row stands in a list whose groups have a heading and can be folded.

import type { WaveGroup } from "../shared/protocol.js";

export class Outline {
  readonly length: number;
  /** The row of each group's heading. */
  private readonly headings: number[] = [];

  constructor(
    total: number,
    private readonly groups: readonly WaveGroup[],
    private readonly folded: ReadonlySet<string>,
  ) {
    let row = 0;
    for (const { label, count } of groups) {
      this.headings.push(row);
      row += folded.has(label) ? 1 : 1 + count;
    }
    this.length = groups.length > 0 ? row : total;
  }

  /** A group for its heading, or else a wave's position in the server's list. */
  at(row: number): WaveGroup | number {
    const index = this.headings.findLastIndex((heading) => heading <= row);
    const [group, heading = 0] = [this.groups[index], this.headings[index]];
    if (!group) return row;
    return row === heading ? group : group.start + row - heading - 1;
  }

  rowOf(position: number): number {
    const index = this.groups.findLastIndex(({ start }) => start <= position);
    const [group, heading = 0] = [this.groups[index], this.headings[index]];
    if (!group) return position;
    return this.folded.has(group.label) ? heading : heading + 1 + position - group.start;
  }
}
