// The bodies of the server's own requests. docs/protocol.md defines them.

export type Dim3 = readonly [number, number, number];
export type LaneState = "hit" | "active" | "inactive" | "exited";
export type WaveKey = "kernel" | "group" | "location" | "cause" | "activeLanes";
export type Scope = "wave" | "group" | "resident";

export interface Focus {
  threadId: number;
  lane: number;
  lanes?: number;
  workItem?: { global: Dim3; local: Dim3; group: Dim3 };
}

export interface Settings {
  schedulerLocking: { step: boolean; continue: boolean };
  only: readonly number[];
}

export interface Device {
  id: number;
  name: string;
}

export interface Dispatch {
  device: number;
  kernel: string;
  /** Absent where the GPU cannot tell. */
  ordinal?: number;
  globalSize: Dim3;
  groupSize: Dim3;
  groups: { total: number; resident: number; finished?: number; waiting?: number };
}

export interface Wave {
  threadId: number;
  name: string;
  device: number;
  kernel: string;
  group: Dim3;
  index: number;
  function: string;
  location: string;
  cause?: string;
  lanes: number;
  live: string;
  active: string;
  hit: string;
}

export interface WaveGroup {
  label: string;
  start: number;
  count: number;
}

export interface Page {
  total: number;
  position?: number;
}

export interface WavePage extends Page {
  resident: number;
  waves: Wave[];
  groups?: WaveGroup[];
}

export interface Reading {
  value?: string;
  number?: number;
  special?: "nan" | "infinity";
  /** The extension adds this. */
  previous?: string;
}

export interface LaneRow {
  threadId: number;
  lane: number;
  global: Dim3;
  state: LaneState;
  cells: Reading[];
}

export interface LanePage extends Page {
  function: string;
  columns: { expression: string; type?: string; error?: string }[];
  rows: LaneRow[];
}

export interface Picture {
  size: [number, number];
  origin: [number, number];
  step: [number, number];
  width: number;
  height: number;
  cells: Reading[];
  min?: Reading;
  max?: Reading;
  nan: number;
  infinite: number;
  waves?: { threadId: number; name: string; active: string }[];
}

interface Range {
  start: number;
  count: number;
}

export interface WaveQuery {
  filter: string;
  sort?: WaveKey;
  descending: boolean;
  groupBy?: WaveKey;
  locate?: number;
}

export interface WatchQuery {
  expressions: readonly string[];
  scope: Scope;
  hex: boolean;
  sort?: number;
  descending?: boolean;
}

/** Each request's arguments, less its `frameId`, and its answer. */
export interface Requests {
  devices: [object, { devices: Device[]; dispatches: Dispatch[] }];
  waves: [WaveQuery & Range, WavePage];
  laneWatch: [WatchQuery & Range, LanePage];
  setLaneValue: [{ expression: string; value: string; threadId: number; lane: number }, { value: string }];
  picture: [{ expression: string; columns?: number; around?: [number, number] }, Picture];
  focus: [{ threadId?: number; lane?: number; global?: readonly number[] }, Focus];
  settings: [{ schedulerLocking?: Partial<Settings["schedulerLocking"]>; only?: readonly number[] }, Settings];
}
