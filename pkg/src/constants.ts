// The driver's names for option values. Plain strings and objects do as well; these are for code that imports them.

export type ReturnDocument = 'before' | 'after';
export const ReturnDocument = { BEFORE: 'before', AFTER: 'after' } as const;

export type ProfilingLevel = 'off' | 'slow_only' | 'all';
export const ProfilingLevel = { off: 'off', slowOnly: 'slow_only', all: 'all' } as const;

export type ExplainVerbosity = keyof typeof ExplainVerbosity | boolean;
export const ExplainVerbosity = {
  queryPlanner: 'queryPlanner',
  executionStats: 'executionStats',
  allPlansExecution: 'allPlansExecution',
} as const;

export type MongoErrorLabel = keyof typeof MongoErrorLabel;
export const MongoErrorLabel = {
  TransientTransactionError: 'TransientTransactionError',
  UnknownTransactionCommitResult: 'UnknownTransactionCommitResult',
  RetryableWriteError: 'RetryableWriteError',
  ResumableChangeStreamError: 'ResumableChangeStreamError',
} as const;

export type ReadConcernLevel = keyof typeof ReadConcernLevel;
export const ReadConcernLevel = {
  local: 'local',
  available: 'available',
  majority: 'majority',
  linearizable: 'linearizable',
  snapshot: 'snapshot',
} as const;

export class ReadConcern {
  static readonly AVAILABLE = 'available';
  static readonly MAJORITY = 'majority';
  static readonly LINEARIZABLE = 'linearizable';
  static readonly SNAPSHOT = 'snapshot';

  constructor(public level: ReadConcernLevel) {}
}

export type ReadPreferenceMode = keyof typeof ReadPreferenceMode;
export const ReadPreferenceMode = {
  primary: 'primary',
  primaryPreferred: 'primaryPreferred',
  secondary: 'secondary',
  secondaryPreferred: 'secondaryPreferred',
  nearest: 'nearest',
} as const;

export class ReadPreference {
  static readonly PRIMARY = 'primary';
  static readonly PRIMARY_PREFERRED = 'primaryPreferred';
  static readonly SECONDARY = 'secondary';
  static readonly SECONDARY_PREFERRED = 'secondaryPreferred';
  static readonly NEAREST = 'nearest';
  static readonly primary: ReadPreference = { mode: 'primary' };
  static readonly primaryPreferred: ReadPreference = { mode: 'primaryPreferred' };
  static readonly secondary: ReadPreference = { mode: 'secondary' };
  static readonly secondaryPreferred: ReadPreference = { mode: 'secondaryPreferred' };
  static readonly nearest: ReadPreference = { mode: 'nearest' };

  constructor(public mode: ReadPreferenceMode) {}
}

export class WriteConcern {
  /** 0 does not wait for the write. */
  declare w?: number | 'majority';
  /** False does not wait for the disk, so a power cut may lose the write. */
  declare j?: boolean;
  declare journal?: boolean;
  declare wtimeout?: number;
  declare wtimeoutMS?: number;

  constructor(w?: number | 'majority', wtimeoutMS?: number, journal?: boolean) {
    if (w !== undefined) this.w = w;
    if (wtimeoutMS !== undefined) this.wtimeoutMS = wtimeoutMS;
    if (journal !== undefined) this.journal = journal;
  }
}
