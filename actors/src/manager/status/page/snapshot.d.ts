// What `status.json` holds. `telemetry/snapshot.rs` defines and explains each field.

export interface Snapshot {
  program: string;
  version: string;
  now: number;
  started: number;
  election: Election | null;
  traceUrl: string | null;
  informers: Informer[];
  controllers: Controller[];
  webhooks?: Webhooks;
  keys: KeyState[];
  keysMatching: number;
  keysTotal: number;
}

export interface Election {
  lease: string;
  identity: string;
  leading: boolean;
  holder: string | null;
  error: Incident | null;
  since: number;
  actor: Actor;
}

export interface Actor {
  name: string;
  running: boolean;
  degraded: boolean;
  restarts: number;
  lastPanic: Incident | null;
  lastCrash: Incident | null;
}

export interface Incident {
  at: number;
  message: string;
}

export interface Webhooks {
  server: Actor;
  certificates: Actor;
  certificateExpires: number | null;
  error: Incident | null;
  hooks: Webhook[];
}

export interface Webhook {
  name: string;
  inFlight: number;
  calls: number;
  denials: number;
  failures: number;
  lastFailure: Incident | null;
}

export interface Informer {
  resource: string;
  cluster?: string;
  state: "synced" | "absent" | "unsynced";
  objects: number;
  unreadable: number;
  events: number;
  relists: number;
  lastError: Incident | null;
  actors: Actor[];
}

export interface Controller {
  name: string;
  kind: string;
  actor: Actor;
  state: "working" | "waiting" | "standby";
  waitingFor: string | null;
  wokenBy: string[];
  reads: string[];
  workers: number;
  running: number;
  fresh: number;
  backlog: number;
  delayed: number;
  reconciles: number;
  errors: number;
  overflows: number;
  lastReconcilePanic: Incident | null;
  history: Sample[];
}

export interface Sample {
  at: number;
  depth: number;
  reconciles: number;
  errors: number;
  waitMs: number;
  workMs: number;
}

export interface KeyState {
  controller: string;
  key: string;
  state: "failing" | "terminal" | "waiting" | "paused";
  contested: boolean;
  error: string | null;
  waitingFor: string | null;
  attempts: number;
  since: number;
  nextRun: number | null;
  traceId: string | null;
}
