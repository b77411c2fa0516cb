// A long list on the server, fetched a page at a time as its rows come into sight.

import type { Page } from "../shared/protocol.js";

const PAGE_ROWS = 128;
const MAX_PAGES = 64;

export class Pages<Body extends Page> {
  private readonly kept = new Map<number, Body>();
  private isFetching = false;

  private constructor(
    readonly first: Body,
    private readonly fetch: (range: { start: number; count: number }) => Promise<Body>,
    private readonly fetching: (arrival: Promise<void>) => void,
  ) {
    this.kept.set(0, first);
  }

  /** `fetching` is told of each later page that is asked for. */
  static async open<Body extends Page>(
    fetch: (range: { start: number; count: number }) => Promise<Body>,
    fetching: (arrival: Promise<void>) => void,
  ): Promise<Pages<Body>> {
    return new Pages(await fetch({ start: 0, count: PAGE_ROWS }), fetch, fetching);
  }

  /** A row's page and its place there. One page is fetched at a time, so fast scrolling queues nothing. */
  find(index: number): [Body, number] | undefined {
    const start = index - (index % PAGE_ROWS);
    const page = this.kept.get(start);
    if (!page && !this.isFetching) this.fetching(this.add(start));
    return page && [page, index - start];
  }

  private async add(start: number): Promise<void> {
    this.isFetching = true;
    try {
      this.kept.set(start, await this.fetch({ start, count: PAGE_ROWS }));
    } finally {
      this.isFetching = false;
    }
    const [oldest = 0] = this.kept.keys();
    if (this.kept.size > MAX_PAGES) this.kept.delete(oldest);
  }
}
