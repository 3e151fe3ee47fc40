//! The options of an engine, and those that any command may carry.

use crate::error::Result;
use crate::store::{Durability, Freshness};
use crate::value::{Doc, Fields, Value};
use crate::{bail, error};

const DEFAULT_CACHE_BYTES: u64 = 128 << 20;

/// Half of what wasm can address.
const MAX_CACHE_BYTES: u64 = 2 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    IndexedDb,
    File,
    Memory,
}

pub struct Options {
    pub name: String,
    pub storage: Storage,
    pub cache_bytes: usize,
}

impl Options {
    pub fn parse(name: &str, bson: &[u8]) -> Result<Options> {
        if name.is_empty() || name.len() > 63 || name.contains(['/', '\\', '.', ' ', '"', '$', '\0']) {
            bail!(InvalidNamespace, "a database name has 1 to 63 bytes and none of / \\ . \" $ or a space: '{name}'");
        }
        let fields = Fields::new(Doc::checked(bson)?, "open()").allow(&[&["storage", "cacheBytes"]])?;
        let storage = match fields.word("storage", &["indexeddb", "file", "memory"])? {
            Some("file") => Storage::File,
            Some("memory") => Storage::Memory,
            _ => Storage::IndexedDb,
        };
        let cache_bytes = fields.count("cacheBytes")?.unwrap_or(DEFAULT_CACHE_BYTES).min(MAX_CACHE_BYTES) as usize;
        Ok(Options { name: name.into(), storage, cache_bytes })
    }
}

pub const GENERIC_FIELDS: &[&str] = &[
    "writeConcern",
    "$readPreference",
    "readConcern",
    "maxTimeMS",
    "comment",
    "lsid",
    "txnNumber",
    "startTransaction",
    "autocommit",
    "live",
    "opId",
    "codeVersion",
    "migrationClaim",
    "implicitOptions",
    "reservation",
    "scoped",
    "scopedTransaction",
];

pub fn durability(command: Fields) -> Result<Durability> {
    let Some(concern) = command.doc("writeConcern")? else { return Ok(Durability::Strict) };
    let concern = Fields::new(concern, "writeConcern").allow(&[&["w", "j", "wtimeout"]])?;
    let waits = match concern.get("w") {
        None | Some(Value::String("majority")) => true,
        Some(w) => match w.as_number().and_then(|w| w.to_exact_i64()) {
            Some(w @ 0..=1) => w == 1,
            _ => bail!(BadValue, "the write concern w: {w} needs a replica set; use 0, 1 or \"majority\""),
        },
    };
    let is_journaled = if concern.get("j").is_some() { concern.loose_flag("j")? } else { waits };
    Ok(if is_journaled { Durability::Strict } else { Durability::Relaxed })
}

/// The tab that holds the lease is the primary, and any other is a secondary.
pub fn freshness(command: Fields) -> Result<Freshness> {
    if let Some(concern) = command.doc("readConcern")? {
        // Every read is a snapshot of stored data, which satisfies them all.
        let levels = ["local", "available", "majority", "linearizable", "snapshot"];
        Fields::new(concern, "readConcern").allow(&[&["level"]])?.word("level", &levels)?;
    }
    let Some(preference) = command.doc("$readPreference")? else { return Ok(Freshness::Latest) };
    let modes = ["primary", "primaryPreferred", "secondary", "secondaryPreferred", "nearest"];
    let preference = Fields::new(preference, "$readPreference").allow(&[&["mode"]])?;
    let mode =
        preference.word("mode", &modes)?.ok_or_else(|| error!(FailedToParse, "a read preference needs a mode"))?;
    Ok(if mode.starts_with("primary") { Freshness::Latest } else { Freshness::Nearest })
}
