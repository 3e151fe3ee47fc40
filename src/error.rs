//! The one error type. It keeps MongoDB's code where there is one, names the offender and says what to do.

use std::fmt;

pub type Result<T> = std::result::Result<T, Error>;

macro_rules! codes {
    ($($(#[$doc:meta])* $name:ident = $number:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Code {
            $($(#[$doc])* $name,)*
            /// One of the server's numbered but unnamed errors.
            Location(i32),
        }

        impl Code {
            pub fn from_number(number: i32) -> Code {
                match number {
                    $($number => Code::$name,)*
                    _ => Code::Location(number),
                }
            }

            pub fn number(self) -> i32 {
                match self {
                    $(Code::$name => $number,)*
                    Code::Location(number) => number,
                }
            }

            pub fn name(self) -> String {
                match self {
                    $(Code::$name => stringify!($name),)*
                    Code::Location(number) => return format!("Location{number}"),
                }
                .to_owned()
            }
        }
    };
}

codes! {
    InternalError = 1,
    BadValue = 2,
    NoSuchKey = 4,
    GraphContainsCycle = 5,
    FailedToParse = 9,
    Unauthorized = 13,
    TypeMismatch = 14,
    Overflow = 15,
    InvalidLength = 16,
    IllegalOperation = 20,
    InvalidBSON = 22,
    LockTimeout = 24,
    NamespaceNotFound = 26,
    IndexNotFound = 27,
    PathNotViable = 28,
    NonExistentPath = 29,
    InvalidPath = 30,
    CannotBackfillArray = 34,
    ConflictingUpdateOperators = 40,
    CursorNotFound = 43,
    NamespaceExists = 48,
    MaxTimeMSExpired = 50,
    DollarPrefixedFieldName = 52,
    InvalidIdField = 53,
    NotSingleValueField = 54,
    EmptyFieldName = 56,
    DottedFieldName = 57,
    CommandNotFound = 59,
    ImmutableField = 66,
    CannotCreateIndex = 67,
    IndexAlreadyExists = 68,
    InvalidOptions = 72,
    InvalidNamespace = 73,
    UnknownReplWriteConcern = 79,
    IndexOptionsConflict = 85,
    IndexKeySpecsConflict = 86,
    ShutdownInProgress = 91,
    UnsatisfiableWriteConcern = 100,
    NotExactValueField = 111,
    WriteConflict = 112,
    CommandNotSupported = 115,
    DocumentValidationFailure = 121,
    ExceededMemoryLimit = 146,
    DurationOverflow = 159,
    IncompatibleCollationVersion = 161,
    ViewDepthLimitExceeded = 165,
    CommandNotSupportedOnView = 166,
    OptionNotSupportedOnView = 167,
    InvalidPipelineOperator = 168,
    CannotIndexParallelArrays = 171,
    QueryPlanKilled = 175,
    AmbiguousIndexKeyPattern = 181,
    InvalidIndexSpecificationOption = 197,
    CannotBuildIndexKeys = 201,
    QueryFeatureNotAllowed = 224,
    NotImplemented = 238,
    ConversionFailure = 241,
    NoQueryExecutionPlans = 291,
    QueryExceededMemoryLimitNoDiskUseAllowed = 292,
    CannotConvertIndexToUnique = 359,
    BSONObjectTooLarge = 10334,
    NoMatchingDocument = 47,
    CappedPositionLost = 136,
    SnapshotUnavailable = 246,
    NoSuchTransaction = 251,
    InvalidResumeToken = 260,
    OperationNotSupportedInTransaction = 263,
    ChangeStreamFatalError = 280,
    ChangeStreamHistoryLost = 286,
    TransactionTooLargeForCache = 388,
    DuplicateKey = 11000,
    Interrupted = 11601,
    IDLFailedToParse = 40414,
    IDLUnknownField = 40415,
    // Faults of browser storage, for which MongoDB has no code.
    /// The browser or the disk refused an operation.
    StorageFailure = 900_001,
    /// The storage quota is used up.
    QuotaExceeded = 900_002,
    /// A stored record is missing or damaged.
    DataCorruption = 900_003,
    /// The database was written by a newer release.
    UnsupportedFormat = 900_004,
    /// A commit may or may not have been stored.
    UnknownCommitResult = 900_005,
    /// The connection to storage was lost; the next call opens a new one.
    StorageDisconnected = 900_006,
    /// A page of an old revision is gone; the command starts again on the newest.
    StaleSnapshot = 900_007,
    /// The database was cleared or deleted while this work was under way.
    StorageCleared = 900_008,
    /// Another process or thread has the database's files open.
    DatabaseLocked = 900_015,
    /// The passphrase or key is not this database's.
    WrongKey = 900_020,
    /// The database is encrypted, and no passphrase or key was given.
    KeyRequired = 900_021,
    /// A passphrase or key was given for a database that has none.
    NotEncrypted = 900_022,
    /// Newer code has migrated the database, or is doing so.
    SchemaVersion = 900_030,
}

/// Boxed so that a `Result` stays small on the paths that succeed.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    code: Code,
    message: String,
    extra: Option<Vec<u8>>,
    label: Option<&'static str>,
}

impl Error {
    #[cold]
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Error(Box::new(Details { code, message: message.into(), extra: None, label: None }))
    }

    /// The target of `error!` and `bail!`, kept out of line because there are hundreds of callers in the download.
    #[cold]
    #[inline(never)]
    pub fn formatted(code: Code, message: fmt::Arguments) -> Self {
        Error::new(code, fmt::format(message))
    }

    /// Attaches a BSON document whose fields the reply carries beside `code`, such as `keyValue` or `errInfo`.
    pub fn with_extra(mut self, bson: Vec<u8>) -> Self {
        self.0.extra = Some(bson);
        self
    }

    /// Sets the one entry of the reply's `errorLabels`.
    pub fn with_label(mut self, label: &'static str) -> Self {
        self.0.label = Some(label);
        self
    }

    pub fn label(&self) -> Option<&'static str> {
        self.0.label
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn extra(&self) -> Option<&[u8]> {
        self.0.extra.as_deref()
    }

    /// Whether the same work may succeed on a new view.
    pub fn is_passing(&self) -> bool {
        matches!(self.code(), Code::StorageDisconnected | Code::StaleSnapshot)
    }

    /// Whether it ends a whole command, where other errors fail one write of it.
    pub fn is_fatal(&self) -> bool {
        self.is_storage_fault()
            || matches!(self.code(), Code::MaxTimeMSExpired | Code::Interrupted | Code::TransactionTooLargeForCache)
    }

    pub fn is_storage_fault(&self) -> bool {
        (Code::StorageFailure.number()..=Code::NotEncrypted.number()).contains(&self.code().number())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.message())
    }
}

impl std::error::Error for Error {}

/// `error!(BadValue, "no {thing}")` or `error!(Location(16020), "...")` makes an [`Error`].
#[macro_export]
macro_rules! error {
    ($code:ident $(($number:expr))?, $($message:tt)+) => {
        $crate::error::Error::formatted($crate::error::Code::$code $(($number))?, format_args!($($message)+))
    };
}

/// Returns early with an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($arguments:tt)+) => {
        return Err($crate::error!($($arguments)+))
    };
}
