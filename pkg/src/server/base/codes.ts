// MongoDB's error codes, under its own names for them.

/** Errors of a whole command that are the write's fault. Any other is the server's, and the client tries again. */
const PERMANENT = {
  BadValue: 2,
  FailedToParse: 9,
  TypeMismatch: 14,
  Overflow: 15,
  InvalidBSON: 22,
  PathNotViable: 28,
  ConflictingUpdateOperators: 40,
  DollarPrefixedFieldName: 52,
  InvalidIdField: 53,
  EmptyFieldName: 56,
  DottedFieldName: 57,
  ShardKeyNotFound: 61,
  ImmutableField: 66,
  DocumentValidationFailure: 121,
  TransactionTooLarge: 257,
  OperationNotSupportedInTransaction: 263,
  TransactionTooLargeForCache: 388,
  BSONObjectTooLarge: 10334,
  DuplicateKey: 11000,
};

/** Errors that are no fault of a write or filter: the network, a shutdown, an election, a full disk, a moving chunk. */
const PASSING = {
  InternalError: 1,
  HostUnreachable: 6,
  HostNotFound: 7,
  Unauthorized: 13,
  LockTimeout: 24,
  MaxTimeMSExpired: 50,
  StaleShardVersion: 63,
  WriteConcernTimeout: 64,
  NetworkTimeout: 89,
  ShutdownInProgress: 91,
  WriteConflict: 112,
  ConflictingOperationInProgress: 117,
  FailedToSatisfyReadPreference: 133,
  ReadConcernMajorityNotAvailableYet: 134,
  ExceededMemoryLimit: 146,
  StaleEpoch: 150,
  PrimarySteppedDown: 189,
  SnapshotTooOld: 239,
  SnapshotUnavailable: 246,
  StaleDbVersion: 249,
  StaleChunkHistory: 250,
  NoSuchTransaction: 251,
  ExceededTimeLimit: 262,
  MigrationConflict: 272,
  ClientDisconnect: 279,
  TransactionExceededLifetimeLimitSeconds: 290,
  TemporarilyUnavailable: 365,
  SocketException: 9001,
  NotWritablePrimary: 10107,
  InterruptedAtShutdown: 11600,
  Interrupted: 11601,
  InterruptedDueToReplStateChange: 11602,
  StaleConfig: 13388,
  NotPrimaryNoSecondaryOk: 13435,
  NotPrimaryOrSecondary: 13436,
  OutOfDiskSpace: 14031,
};

export const Code = {
  ...PERMANENT,
  ...PASSING,
  NoMatchingDocument: 47,
  NamespaceExists: 48,
  InvalidOptions: 72,
  ChangeStreamFatalError: 280,
  ChangeStreamHistoryLost: 286,
  /** MongoDB has no name for this one. */
  CannotSplitChangeEvent: 7182500,
};

export const codeOf = (error: unknown): number => Number((error as { code?: unknown } | undefined)?.code);

export const hasPermanentCode = (error: unknown): boolean => Object.values(PERMANENT).includes(codeOf(error));

export const hasPassingCode = (error: unknown): boolean => Object.values(PASSING).includes(codeOf(error));
